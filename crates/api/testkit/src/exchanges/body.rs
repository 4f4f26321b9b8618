//! Generates a kernel's statements.

use super::templates::*;
use crate::{Random, fill_template};

/// Each kernel uses only a few base addresses and kinds of access, so that its accesses are likely to overlap.
pub struct Generator<'r> {
    random: &'r mut Random,
    bases: Vec<&'static str>,
    access_kinds: [[&'static [&'static str]; 2]; 2],
    /// With one wave, a barrier is allowed in any statement.
    is_one_wave: bool,
    /// Whether every work-item reaches each outermost statement.
    has_no_early_exit: bool,
}

/// What a kernel is mostly about.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Theme {
    /// One exchange alone, since the sync point of a second could hide that the first lacks one.
    Single,
    /// One exchange, in or around a branch or a loop.
    Nested,
    Assembly,
    Mixture,
    /// Lanes exchange nothing.
    Independent,
}

impl<'r> Generator<'r> {
    pub fn new(random: &'r mut Random, waves: u32, has_no_early_exit: bool) -> Self {
        let families = [GLOBAL_BASES, GLOBAL_BASES, GLOBAL_BASES, VARIABLE_BASES, LDS_BASES, FLAT_BASES];
        let family = random.pick(if waves <= 8 { &families } else { &families[..4] });
        let bases = (0..2).map(|_| random.pick(family)).collect();
        let kind = random.pick(ACCESS_KINDS);
        let access_kinds = [kind, if random.one_in(2) { kind } else { random.pick(ACCESS_KINDS) }];
        Self { random, bases, access_kinds, is_one_wave: waves == 1, has_no_early_exit }
    }

    /// `LEAVE` in the result stands for a work-item's early exit.
    pub fn body(&mut self, theme: Theme) -> String {
        let mut parts = Vec::new();
        if theme != Theme::Independent && self.random.one_in(4) {
            parts.push(self.one_of(OPENINGS, 0));
            if theme == Theme::Single {
                return parts.concat() + &self.fill("\nW", 0);
            }
        }
        for _ in 0..if theme == Theme::Mixture { 3 } else { 1 } {
            if !self.has_no_early_exit && self.random.one_in(2) {
                parts.push(self.fill("if (C && V % 4) LEAVE;", 0));
            }
            let templates: &[&str] = match (theme, self.random.next() % 8) {
                (Theme::Independent, _) => {
                    &["V += a[across]; V ^= E;", "V += b[across] * c[item]; if (C) V = E;"]
                }
                (Theme::Single, _) => EXCHANGES,
                (Theme::Assembly, 0) if self.has_no_early_exit => LANE_WRITES,
                (Theme::Assembly, 1) => &["for (u32 i = 0; i < U % 3 + 1; i++) { F }", "if (C) { F }"],
                (Theme::Assembly, _) | (Theme::Mixture, 0) => FRAGMENTS,
                (Theme::Mixture, 1 | 2) => SHUFFLES,
                (Theme::Mixture, 3) if self.has_no_early_exit => BETWEEN_WAVES,
                (Theme::Mixture, 4) => EXCHANGES,
                _ => NESTINGS,
            };
            let is_flat = [EXCHANGES, BETWEEN_WAVES].contains(&templates);
            parts.push(
                self.one_of(templates, if is_flat { 0 } else { 1 + u32::from(theme != Theme::Mixture) }),
            );
        }
        parts.join("\n")
    }

    fn one_of(&mut self, templates: &[&str], depth: u32) -> String {
        let template = self.random.pick(templates);
        self.fill(template, depth)
    }

    /// At depth 0 no branch is around the template, and from depth 2 its statements do not nest.
    fn fill(&mut self, template: &str, depth: u32) -> String {
        fill_template(template, |letter| self.part(letter, depth))
    }

    fn part(&mut self, letter: char, depth: u32) -> String {
        let roll = self.random.next();
        let templates = match letter {
            'V' => return format!("v{}", roll % 2),
            'K' => return format!("{}u", roll % self.random.pick(&[4, 32, 64])),
            'D' => {
                return self.random.pick(&[1, 1, -1, -1, 2, -3, 7, 8, -8, 16, -16, 31, -31, 32]).to_string();
            }
            'G' => return self.random.pick(&["a", "a", "b"]).into(),
            'Y' => {
                let may_wait = self.is_one_wave || depth == 0 && self.has_no_early_exit;
                let has_barrier = may_wait && roll.is_multiple_of(if self.is_one_wave { 3 } else { 8 });
                return if has_barrier { "barrier();" } else { "sync();" }.into();
            }
            'R' | 'W' => {
                let templates = self.random.pick(&self.access_kinds)[usize::from(letter == 'W')];
                return self.one_of(templates, depth) + &self.fill(" Y\n", depth);
            }
            'S' if depth == 1 && roll.is_multiple_of(4) => return self.one_of(NESTINGS, 2),
            'S' if depth == 1 && roll % 4 == 1 => return self.one_of(SHUFFLES, 2),
            'S' => EXCHANGES,
            'F' => FRAGMENTS,
            'E' => EXPRESSIONS,
            'U' => UNIFORMS,
            'C' => CONDITIONS,
            'N' => NEAR_INDICES,
            'P' => [NEAR_INDICES, UNIQUE_INDICES][roll as usize % 2],
            'Q' => [NEAR_INDICES, UNIQUE_INDICES, SHARED_INDICES, SHARED_INDICES][roll as usize % 4],
            'L' if roll.is_multiple_of(12) => MIXED_BASES,
            'L' | 'M' => &[self.random.pick(&self.bases)],
            _ => unreachable!("no template has {letter}"),
        };
        self.one_of(templates, depth)
    }
}
