//! Cuts a long view into parts.

/// About 12,000 tokens.
pub const PART_BYTES: usize = 48_000;

/// Cuts between lines, so between a table's rows, and repeats the header of a table that goes on.
/// Only a line longer than a part is cut within. There is always at least one part.
pub fn parts(text: &str, max_bytes: usize) -> Vec<String> {
    let (mut parts, mut part) = (Vec::new(), String::new());
    // The current table's first rows, and whether the rule under its header has been seen.
    let (mut header, mut is_complete) = (String::new(), false);
    for line in text.split_inclusive('\n') {
        if !line.starts_with('|') {
            (header, is_complete) = (String::new(), false);
        }
        let mut rest = line;
        if part.len() + line.len() > max_bytes && !part.is_empty() {
            parts.push(std::mem::replace(&mut part, if is_complete { header.clone() } else { String::new() }));
        }
        while part.len() + rest.len() > max_bytes {
            let limit = rest.ceil_char_boundary((max_bytes - part.len()).max(1));
            let (start, end) = rest.split_at(rest[..limit].rfind(' ').map_or(limit, |space| space + 1));
            parts.push(std::mem::take(&mut part) + start);
            rest = end;
        }
        part.push_str(rest);
        if line.starts_with('|') && !is_complete && header.len() <= max_bytes / 4 {
            header.push_str(line);
            is_complete = line.starts_with("| - |") && header.len() <= max_bytes / 4;
        }
    }
    if !part.is_empty() || parts.is_empty() {
        parts.push(part);
    }
    parts.iter_mut().for_each(|part| part.truncate(part.trim_end_matches('\n').len()));
    parts
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_table_is_cut_between_rows_and_keeps_its_header() {
        let rows: Vec<_> = (0..40).map(|row| format!("| {row} | é |")).collect();
        let cut = parts(&format!("Title\n| n | v |\n| - | - |\n{}\nEnd", rows.join("\n")), 120);
        assert!(cut.len() > 3 && cut.iter().all(|part| part.len() <= 120));
        assert!(cut[1..].iter().all(|part| part.starts_with("| n | v |\n| - | - |\n| ") || part == "End"));
        let kept: Vec<_> = cut.iter().flat_map(|part| part.lines()).filter(|line| line.contains('é')).collect();
        assert_eq!(kept, rows);
    }

    #[test]
    fn a_line_longer_than_a_part_loses_nothing() {
        for line in ["word ".repeat(100), "é".repeat(300)] {
            assert_eq!(parts(&line, 51).concat(), line);
        }
        assert_eq!(parts("", 10), [""]);
    }
}
