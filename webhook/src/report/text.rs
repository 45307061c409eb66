//! Messages quote what tenants wrote, and end up in HTTP headers and on terminals.

use etcd_guard_shared::printable_lines;

/// The API server may cut a warning at 256 characters.
const MAX_WARNING: usize = 255;
/// Far more than any real denial takes.
const MAX_MESSAGE: usize = 4096;

pub(crate) fn bounded(text: &str) -> String {
    printable_lines(text).chars().take(MAX_MESSAGE).collect()
}

pub(crate) fn one_line(text: &str) -> String {
    bounded(text).replace('\n', " ")
}

/// One warning for each line, as the API server drops any that holds a control character.
pub(crate) fn warnings<'a>(messages: impl Iterator<Item = &'a str>) -> Vec<String> {
    let mut warnings = Vec::new();
    for message in messages {
        for line in bounded(message).lines() {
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
    use crate::server::seeded;

    #[test]
    fn escapes_do_not_reach_a_terminal() {
        assert_eq!(bounded("a\x1b[2Jb\r\nc\u{202e}d"), "a\\u{1b}[2Jb\nc\\u{202e}d");
    }

    proptest! {
            #![proptest_config(seeded())]

            #[test]
            fn warnings_are_short_single_lines_that_lose_no_word(message in "([a-zé𝄞]{1,100}[ \n\t\x1b]){0,10}") {
                let lines = warnings([message.as_str()].into_iter());
                for line in &lines {
                    prop_assert!(!line.is_empty() && line.len() < 256 && !line.contains(char::is_control));
                }
                let letters = |text: &str| text.replace([' ', '\n'], "");
    prop_assert_eq!(letters(&lines.concat()), letters(&message).replace('\t', r"\t").replace('\x1b', r"\u{1b}"));
            }
        }
}
