//! Every cell of a text, read once.

use std::ops::Range;

use super::numeral::{self, Kind};
use super::plain;
use super::split::{self, Cells};
use crate::numerics::parallel::{Crew, Interrupted};

const LEAST_BYTES_IN_A_STRETCH: usize = 1 << 19;

/// The kind of every cell, and where the rows lie among the cells. Rows with nothing in them are left out.
#[derive(Default)]
pub struct Grid {
    kinds: Vec<Kind>,
    /// Where each row starts in the text and among the cells. One more entry ends the last row.
    rows: Vec<[u32; 2]>,
}

/// Whole lines, which one thread reads.
pub struct Stretch<'a> {
    text: &'a str,
    pub most_cells: usize,
}

/// `text` cut into up to `count` stretches.
pub fn stretches(mut text: &str, delimiter: u8, count: usize) -> Vec<Stretch<'_>> {
    let (size, mut found) = (LEAST_BYTES_IN_A_STRETCH.max(text.len() / count.max(1)), Vec::new());
    while !text.is_empty() || found.is_empty() {
        let beyond = text.as_bytes().get(size..).filter(|beyond| 2 * beyond.len() > size);
        let end =
            beyond.and_then(|beyond| memchr::memchr(b'\n', beyond)).map_or(text.len(), |at| size + at + 1);
        let first;
        (first, text) = text.split_at(end);
        found.push(Stretch { text: first, most_cells: most_cells(first, delimiter) });
    }
    found
}

/// At least as many as `text` has cells.
fn most_cells(text: &str, delimiter: u8) -> usize {
    let count = |bytes: &[u8]| bytes.iter().map(|&b| u8::from((b == delimiter) | (b <= b'\r'))).sum::<u8>();
    let (chunks, rest) = text.as_bytes().as_chunks::<128>();
    1 + usize::from(count(rest)) + chunks.iter().map(|bytes| usize::from(count(bytes))).sum::<usize>()
}

/// The cell at `at` unless only spaces are left of its row, where the next one starts, and whether the row
/// ends.
#[inline(never)]
fn any_cell(text: &str, at: usize, delimiter: u8, decimal: u8) -> (Option<(Kind, f64)>, usize, bool) {
    let mut cells = Cells::new(&text[at..], delimiter);
    let cell = cells.next().map(|cell| numeral::read(&cell, char::from(decimal)));
    let ends_row = cell.is_none() || cells.is_done;
    (cell, at + cells.at + usize::from(ends_row), ends_row)
}

impl Grid {
    /// Reads the `stretches` of a `text` of less than 2^32 bytes. `values` has room for their `most_cells`.
    pub fn new(
        crew: Crew,
        text: &str,
        stretches: &[Stretch],
        [delimiter, decimal]: [u8; 2],
        values: &mut [f64],
    ) -> Result<Grid, Interrupted> {
        let mut parts: Vec<Grid> = stretches.iter().map(|_| Grid::default()).collect();
        let mut rest = &mut *values;
        let rooms = stretches.iter().map_while(|stretch| rest.split_off_mut(..stretch.most_cells));
        crew.share(
            stretches.iter().zip(rooms).zip(&mut parts),
            4 * text.len(),
            |((stretch, room), part)| {
                *part = Grid::read(stretch.text, delimiter, decimal, room);
            },
        )?;
        let (mut grid, mut room) = (parts.remove(0), stretches[0].most_cells);
        for (part, stretch) in parts.iter().zip(&stretches[1..]) {
            if grid.cuts_a_cell(text, delimiter) {
                return Ok(Grid::read(text, delimiter, decimal, values));
            }
            let [start, first] = grid.rows.pop().expect("the end of the last row");
            values.copy_within(room..room + part.kinds.len(), first as usize);
            grid.kinds.extend(&part.kinds);
            grid.rows.extend(part.rows.iter().map(|row| [start + row[0], first + row[1]]));
            room += stretch.most_cells;
        }
        Ok(grid)
    }

    /// Whether a quoted cell in the last rows goes on beyond them in the whole `text`.
    fn cuts_a_cell(&self, text: &str, delimiter: u8) -> bool {
        (0..self.n_rows()).rev().take(split::MOST_LINES_IN_A_CELL).any(|row| {
            self.start(row) + split::first_row(&text[self.start(row)..], delimiter).len()
                >= self.start(self.n_rows())
        })
    }

    fn read(text: &str, delimiter: u8, decimal: u8, values: &mut [f64]) -> Grid {
        let (bytes, mut ends) = (text.as_bytes(), plain::Ends::new(delimiter));
        let (mut kinds, mut rows) = (vec![Kind::Number; values.len()], Vec::new());
        let (mut at, mut count) = (0, 0);
        while at < bytes.len() {
            let (start, first, mut is_blank) = (at, count, true);
            loop {
                while bytes.get(at) == Some(&b' ') {
                    at += 1;
                }
                let ends_row;
                if let Some(end) = ends.next(bytes, at)
                    && let Some(value) = plain::between(bytes, at, end, decimal)
                    && let after = bytes[end]
                    && (after == delimiter || split::is_line_end(after) || [after, delimiter] == *b"\t ")
                {
                    values[count] = value;
                    (at, count, is_blank, ends_row) = (end + 1, count + 1, false, split::is_line_end(after));
                } else {
                    let cell;
                    (cell, at, ends_row) = any_cell(text, at, delimiter, decimal);
                    if let Some((kind, value)) = cell {
                        (kinds[count], values[count]) = (kind, value);
                        (count, is_blank) = (count + 1, is_blank && kind == Kind::Empty);
                    }
                }
                if ends_row {
                    break;
                }
            }
            if bytes.get(at) == Some(&b'\n') {
                at += 1;
            }
            if is_blank {
                kinds[first..count].fill(Kind::Number);
                count = first;
            } else {
                rows.push([start as u32, first as u32]);
            }
        }
        rows.push([bytes.len() as u32, count as u32]);
        kinds.truncate(count);
        Grid { kinds, rows }
    }

    pub fn n_rows(&self) -> usize {
        self.rows.len() - 1
    }

    /// Where a row starts in the text.
    pub fn start(&self, row: usize) -> usize {
        self.rows[row][0] as usize
    }

    /// Where some rows lie among the cells.
    pub fn cells(&self, rows: Range<usize>) -> Range<usize> {
        self.rows[rows.start][1] as usize..self.rows[rows.end][1] as usize
    }

    pub fn kinds(&self, row: usize) -> &[Kind] {
        &self.kinds[self.cells(row..row + 1)]
    }

    pub fn n_numbers(&self, row: usize) -> usize {
        self.kinds(row).iter().filter(|&&kind| kind == Kind::Number).count()
    }

    /// Whether all these rows are `width` numbers.
    pub fn are_numbers(&self, rows: Range<usize>, width: usize) -> bool {
        let (places, kinds) = (&self.rows[rows.start..=rows.end], &self.kinds[self.cells(rows)]);
        places.windows(2).fold(true, |all, two| all & (two[1][1] - two[0][1] == width as u32))
            && kinds.iter().fold(true, |all, &kind| all & (kind == Kind::Number))
    }

    pub fn is_comment(&self, text: &str, row: usize) -> bool {
        self.kinds(row)[0] == Kind::Text && split::is_comment(&text[self.start(row)..])
    }
}
