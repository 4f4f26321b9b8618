//! Reads, from a line of source, which array an access is to.

/// Compilers give a load the column of its array's name, and a store that of its operator. Columns count bytes from 1.
pub fn indexed_name(line: &str, column: u32) -> Option<&str> {
    let is_in_name = |letter: char| letter.is_alphanumeric() || letter == '_';
    let (mut before, after) = line.split_at_checked(column.checked_sub(1)? as usize)?;
    let (name, rest) = after.split_at(after.find(|letter| !is_in_name(letter))?);
    if name.is_empty() {
        before = before.trim_end();
        before.ends_with(']').then_some(())?;
        while before.ends_with(']') {
            let mut depth = 0;
            let opens = |&(_, letter): &(usize, char)| {
                depth += i32::from(letter == ']') - i32::from(letter == '[');
                depth == 0
            };
            before = before[..before.char_indices().rev().find(opens)?.0].trim_end();
        }
    } else if !rest.trim_start().starts_with('[') {
        return None;
    }
    let (context, start) = before.split_at(before.trim_end_matches(is_in_name).len());
    // It may be a member, or hold the pointer that is used.
    let is_plain = !context.trim_end().ends_with(['.', '>', ':']) && !context.ends_with('*');
    Some(if name.is_empty() { start } else { name }).filter(|name| is_plain && !name.is_empty())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_array_of_a_load_or_a_store_is_named() {
        let at = |line: &'static str, part: &str| indexed_name(line, line.find(part).unwrap() as u32 + 1);
        assert_eq!(at("  x = first[i] + second[j];", "second"), Some("second"));
        assert_eq!(at("  if (i) cells[rows[i]] [2] = other[i];", "="), Some("cells"));
        assert_eq!(at("  bins[b]++;", "++"), Some("bins"));
        assert_eq!(at("  x = first[i];", "="), None);
        assert_eq!(at("  item.cells[i] = 1;", "="), None);
        assert_eq!(at("  *cells[i] = 1;", "="), None);
        assert_eq!(at("  LOAD(cells[i]);", "LOAD"), None);
        assert_eq!(indexed_name("é] = 1", 2), None);
    }
}
