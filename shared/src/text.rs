//! Text from a cluster stays text, wherever it is shown.

use std::borrow::Cow;

/// Longer than any honest name, URL or error.
const MOST_CHARACTERS: usize = 1024;

/// One line that can neither drive a terminal nor reorder what is shown around it.
pub fn printable(text: &str) -> String {
    let is_invisible = |c: char| {
        c.is_control()
            || matches!(c, '\u{200b}'..='\u{200f}' | '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
    };
    let mut shown = String::new();
    for c in text.chars().take(MOST_CHARACTERS) {
        if is_invisible(c) { shown.extend(c.escape_default()) } else { shown.push(c) }
    }
    shown
}

/// The same for each line of a message.
#[doc(hidden)]
pub fn printable_lines(text: &str) -> String {
    text.lines().map(printable).collect::<Vec<_>>().join("\n")
}

/// A file's text, whichever byte-order mark its editor gave it.
pub(crate) fn decode(bytes: &[u8]) -> Cow<'_, str> {
    encoding_rs::UTF_8.decode(bytes).0
}

#[cfg(test)]
mod tests {
    use super::printable;

    #[test]
    fn escapes_what_a_terminal_would_obey() {
        assert_eq!(printable("a\u{1b}[2Jb\nc\u{202e}d"), r"a\u{1b}[2Jb\nc\u{202e}d");
    }

    #[test]
    fn leaves_other_text_alone() {
        assert_eq!(printable("etcd-0 \"größe\" 数据"), "etcd-0 \"größe\" 数据");
    }
}
