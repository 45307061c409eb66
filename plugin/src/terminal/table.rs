//! Aligned columns, as kubectl prints them.

use std::fmt;

use anstyle::Style;
use unicode_width::UnicodeWidthStr;

use super::output::STRONG;

const GAP: usize = 3;

/// Stands in for an empty cell, so that `awk` still counts the columns.
const NOTHING: &str = "-";

pub(crate) struct Table {
    rows: Vec<Vec<Cell>>,
}

pub(crate) struct Cell {
    text: String,
    style: Style,
}

impl Table {
    pub(crate) fn new<'a>(headings: impl IntoIterator<Item = &'a str>) -> Self {
        Self { rows: vec![headings.into_iter().map(|text| Cell::styled(text, STRONG)).collect()] }
    }

    pub(crate) fn push(&mut self, row: Vec<Cell>) {
        self.rows.push(row);
    }

    /// Drops the `spare` columns, first to last, until it is no wider than `limit`.
    pub(crate) fn fit(&mut self, limit: usize, spare: &[&str]) {
        for heading in spare {
            if self.widths().iter().map(|width| width + GAP).sum::<usize>() > limit.saturating_add(GAP) {
                self.drop_column(heading);
            }
        }
    }

    pub(crate) fn drop_column(&mut self, heading: &str) {
        let column =
            self.rows.first().and_then(|headings| headings.iter().position(|cell| cell.text == heading));
        let Some(column) = column else { return };
        self.rows.iter_mut().filter(|row| column < row.len()).for_each(|row| drop(row.remove(column)));
    }

    fn widths(&self) -> Vec<usize> {
        let columns = self.rows.iter().map(Vec::len).max().unwrap_or(0);
        (0..columns).map(|column| self.width(column)).collect()
    }

    fn width(&self, column: usize) -> usize {
        self.rows.iter().filter_map(|row| row.get(column)).map(|cell| cell.text.width()).max().unwrap_or(0)
    }
}

impl Cell {
    pub(crate) fn new(text: impl ToString) -> Self {
        Self::styled(text, Style::new())
    }

    pub(crate) fn optional(text: Option<impl ToString>) -> Self {
        text.map_or_else(|| Self::new(NOTHING), Self::new)
    }

    pub(crate) fn styled(text: impl ToString, style: Style) -> Self {
        let text = text.to_string();
        Self { text: if text.is_empty() { NOTHING.to_owned() } else { text }, style }
    }
}

impl fmt::Display for Table {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let widths = self.widths();
        for row in &self.rows {
            let mut padding = 0;
            for (Cell { text, style }, width) in row.iter().zip(&widths) {
                write!(f, "{:padding$}{style}{text}{style:#}", "")?;
                padding = width - text.width() + GAP;
            }
            writeln!(f)?;
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn columns_line_up_whatever_the_script_or_style() {
        let mut table = Table::new(["NAME", "ZONE", "LAG"]);
        table.push(vec![Cell::new("数据库"), Cell::styled("a", Style::new().italic()), Cell::new(12)]);
        table.push(vec![Cell::new("b"), Cell::new(""), Cell::optional(None::<u8>)]);

        let shown = anstream::adapter::strip_str(&table.to_string()).to_string();

        assert_eq!(shown, "NAME     ZONE   LAG\n数据库   a      12\nb        -      -\n");
    }
}
