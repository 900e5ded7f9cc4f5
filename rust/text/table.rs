//! The table among the rows of a text. Titles, a header and footers may stand above it and below it.

use std::ops::Range;

use super::grid::Grid;
use super::numeral::Kind;

/// The width and the columns are judged by this many rows at the end.
const ROWS_SAMPLED: usize = 60;
const ROWS_AT_ONCE: usize = 64;

pub struct Table {
    pub width: usize,
    /// Those that hold numbers.
    pub columns: Vec<usize>,
    /// Runs of the rows that hold data.
    body: Vec<Range<usize>>,
    /// Rows, other than comments, of another width or with text where a number belongs.
    pub misfits: Vec<usize>,
}

impl Table {
    /// None if no row has a number.
    pub fn find(grid: &Grid, text: &str) -> Option<Table> {
        let sample: Vec<usize> = (0..grid.n_rows())
            .rev()
            .filter(|&row| grid.n_numbers(row) > 0 && !grid.is_comment(text, row))
            .take(ROWS_SAMPLED)
            .collect();
        let of_width = |width| sample.iter().copied().filter(move |&row| grid.kinds(row).len() == width);
        let mut widths: Vec<usize> = sample.iter().rev().map(|&row| grid.kinds(row).len()).collect();
        widths.dedup();
        // The width with the most numbers; of equals, the last.
        let width = widths
            .into_iter()
            .max_by_key(|&width| of_width(width).map(|row| grid.n_numbers(row)).sum::<usize>())?;
        let mut votes = vec![0; width];
        for row in of_width(width) {
            for (vote, &kind) in votes.iter_mut().zip(grid.kinds(row)) {
                *vote += i32::from(kind != Kind::Empty) - 2 * i32::from(kind == Kind::Text);
            }
        }
        let columns = (0..width).filter(|&column| votes[column] >= 0).collect();
        let mut table = Table { width, columns, body: Vec::new(), misfits: Vec::new() };
        for first in (0..grid.n_rows()).step_by(ROWS_AT_ONCE) {
            let rows = first..grid.n_rows().min(first + ROWS_AT_ONCE);
            if !table.body.is_empty() && grid.are_numbers(rows.clone(), width) {
                table.add(rows);
            } else {
                rows.for_each(|row| table.judge(grid, text, row));
            }
        }
        Some(table)
    }

    pub fn rows(&self) -> impl DoubleEndedIterator<Item = usize> {
        self.body.iter().cloned().flatten()
    }

    /// Closes the gaps between the table's rows among the `values` of all cells, and says where they then
    /// lie.
    pub fn gather(&self, grid: &Grid, values: &mut [f64]) -> Range<usize> {
        let start = self.body.first().map_or(0, |rows| grid.cells(rows.clone()).start);
        let mut end = start;
        for rows in &self.body {
            if grid.cells(rows.clone()) == (end..end + rows.len() * self.width) {
                end += rows.len() * self.width;
                continue;
            }
            for row in rows.clone() {
                let first = grid.cells(row..row + 1).start;
                values.copy_within(first..first + self.width, end);
                end += self.width;
            }
        }
        start..end
    }

    fn judge(&mut self, grid: &Grid, text: &str, row: usize) {
        let kinds = grid.kinds(row);
        let in_columns = || self.columns.iter().map(|&column| kinds[column]);
        if kinds.len() < self.width
            || kinds[self.width..].iter().any(|&kind| kind != Kind::Empty)
            || in_columns().any(|kind| kind == Kind::Text)
        {
            self.misfits.extend((!grid.is_comment(text, row)).then_some(row));
        } else if in_columns().any(|kind| kind != Kind::Empty)
            && (!self.body.is_empty() || self.is_opened_by(&kinds[..self.width]))
        {
            self.add(row..row + 1);
        }
    }

    /// A title that a spreadsheet has padded with empty cells does not open the table.
    fn is_opened_by(&self, kinds: &[Kind]) -> bool {
        let known = self.columns.iter().filter(|&&column| kinds[column] == Kind::Number).count();
        let filled = kinds.iter().filter(|&&kind| kind != Kind::Empty).count();
        // Without a word in it, half a row is data with gaps.
        let is_full = 2 * filled + usize::from(!kinds.contains(&Kind::Text)) > self.width;
        known > 0 && (kinds[0] == Kind::Number || known > 1 || is_full)
    }

    fn add(&mut self, rows: Range<usize>) {
        match self.body.last_mut() {
            Some(last) if last.end == rows.start => last.end = rows.end,
            _ => self.body.push(rows),
        }
    }
}
