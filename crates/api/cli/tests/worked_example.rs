//! Keeps the listings in `docs/architecture.md` true.

use coxa_testkit::{Build, Coxa};

const PAGE: &str = include_str!("../../../../docs/architecture.md");

fn fenced<'t>(text: &'t str, language: &str) -> Option<&'t str> {
    Some(text.split_once(&format!("```{language}\n"))?.1.split_once("```")?.0)
}

#[test]
fn each_listing_is_what_inspect_prints() {
    let kernel = Build::source(fenced(PAGE, "cpp").unwrap()).target("gfx90a").flag("-O3").code_object_file();
    let mut listings = 0;
    for section in PAGE.split("\n### ").skip(1) {
        let options = section.lines().next().unwrap().split('`').nth(1);
        let Some((options, listing)) = options.zip(fenced(section, "text")) else { continue };
        let inspect = Coxa::subcommand("inspect").args(options.split(' ')).arg(&kernel);
        let outcome = inspect.env("COXA_SIMD", "avx2").finish();
        outcome.assert_succeeded();
        // Without AVX2 the strips are narrower than the page's.
        for line in
            listing.lines().filter(|_| is_x86_feature_detected!("avx2") || !options.contains("passes"))
        {
            outcome.assert_stdout_has(line.split(';').next().unwrap().trim());
        }
        listings += 1;
    }
    assert_eq!(listings, 4);
}
