//! Messages quote what tenants wrote, and end up in HTTP headers and on terminals.

/// The API server may cut a warning at 256 characters.
const MAX_WARNING: usize = 255;
/// Far more than any real denial takes.
const MAX_MESSAGE: usize = 4096;

/// Keeps line breaks, and replaces whatever else could steer a terminal.
pub(super) fn printable(text: &str) -> String {
    let steers = |c: char| c.is_control() || matches!(c, '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}');
    text.chars().take(MAX_MESSAGE).map(|c| if c != '\n' && steers(c) { ' ' } else { c }).collect()
}

pub(super) fn one_line(text: &str) -> String {
    printable(text).replace('\n', " ")
}

/// One warning for each line, as the API server drops any that holds a control character.
pub(super) fn warnings<'a>(messages: impl Iterator<Item = &'a str>) -> Vec<String> {
    let mut warnings = Vec::new();
    for message in messages {
        for line in printable(message).lines() {
            let mut rest = line.trim();
            while !rest.is_empty() {
                let (head, tail) = rest.split_at(line_break(rest));
                warnings.push(head.trim_end().to_owned());
                rest = tail.trim_start();
            }
        }
    }
    warnings
}

fn line_break(line: &str) -> usize {
    if line.len() <= MAX_WARNING {
        return line.len();
    }
    let (fits, _) = line.split_at(line.floor_char_boundary(MAX_WARNING));
    fits.rfind(' ').unwrap_or(fits.len())
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::admission::tests::seeded;

    #[test]
    fn escapes_do_not_reach_a_terminal() {
        assert_eq!(printable("a\x1b[2Jb\r\nc\u{202e}d"), "a [2Jb \nc d");
    }

    proptest! {
        #![proptest_config(seeded())]

        #[test]
        fn warnings_are_short_single_lines_that_lose_no_word(message in "([a-zé𝄞]{1,300}[ \n\t\x1b]){0,10}") {
            let lines = warnings([message.as_str()].into_iter());
            for line in &lines {
                prop_assert!(!line.is_empty() && line.len() < 256 && !line.contains(char::is_control));
            }
            let letters = |text: &str| text.replace([' ', '\n', '\t', '\x1b'], "");
            prop_assert_eq!(letters(&lines.concat()), letters(&message));
        }
    }
}
