//! What a sample of a table says about how to read it.

use super::numeral::{self, Kind};
use super::split::{self, Cells};

const STEPS_JUDGED: usize = 5000;

/// The first `length` characters of the last `count` lines that may be rows of numbers.
pub fn last_lines(text: &str, count: usize, length: usize) -> Vec<&str> {
    split::lines_backwards(text)
        .map(|(_, line)| &line[..line.char_indices().nth(length).map_or(line.len(), |(at, _)| at)])
        .filter(|line| line.bytes().any(|byte| byte.is_ascii_digit()))
        .take(count)
        .collect()
}

/// What the last numerals of a text say of its decimal mark.
#[derive(Default)]
pub struct Votes {
    /// How many can be read only with a decimal point.
    pub point: usize,
    pub comma: usize,
    /// A numeral such as 1,234, and where its line starts.
    pub doubtful: Option<(String, usize)>,
}

pub fn decimal_votes(text: &str, delimiter: u8, enough: usize) -> Votes {
    let mut votes = Votes::default();
    for (start, line) in split::lines_backwards(text) {
        for cell in Cells::new(line, delimiter).filter(|cell| cell.contains(['.', ','])) {
            match ['.', ','].map(|mark| numeral::read(&cell, mark).0 == Kind::Number) {
                [true, false] => votes.point += 1,
                [false, true] => votes.comma += 1,
                [true, true] if cell.contains(',') => votes.doubtful = Some((cell.into_owned(), start)),
                _ => {}
            }
            if votes.point + votes.comma >= enough {
                return votes;
            }
        }
    }
    votes
}

/// Whether `values` run one way in steady steps, but for a few gaps or jumps between detectors.
pub fn looks_like_axis(values: ndarray::ArrayView1<f64>) -> bool {
    let mut steps: Vec<f64> =
        (1..values.len().min(STEPS_JUDGED)).map(|n| values[n] - values[n - 1]).collect();
    let count = |sign: f64| steps.iter().filter(|&&step| sign * step > 0.0).count();
    let one_way = count(1.0).max(count(-1.0));
    let is_steady = if steps.len() < 16 {
        one_way == steps.len().max(1)
    } else {
        10 * one_way >= 9 * steps.len() && {
            let mut bends: Vec<f64> = steps.windows(2).map(|two| two[1] - two[0]).collect();
            median_size(&mut bends) <= 0.2 * median_size(&mut steps)
        }
    };
    is_steady && values.fold(true, |all, value| all & value.is_finite())
}

fn median_size(values: &mut [f64]) -> f64 {
    values.select_nth_unstable_by_key(values.len() / 2, |value| value.abs().to_bits()).1.abs()
}
