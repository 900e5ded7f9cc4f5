//! What a tile's spectra came to.

#[derive(Clone, Copy, PartialEq)]
#[repr(u8)]
pub enum Status {
    Optimal = 0,
    Unproven = 1,
    NoData = 2,
    TooFewChannels = 3,
    Unexplained = 4,
}

impl Status {
    pub fn is_fitted(code: u8) -> bool {
        code != Status::NoData as u8 && code != Status::TooFewChannels as u8
    }
}

#[derive(Default)]
pub struct Fits {
    /// Each spectrum's members lie at `start..start + count` of `index`, `amount` and `error`.
    pub start: Vec<usize>,
    pub count: Vec<u16>,
    pub index: Vec<u16>,
    pub amount: Vec<f64>,
    pub error: Vec<f64>,
    /// A row per spectrum.
    pub fixed_amounts: Vec<f64>,
    pub fixed_errors: Vec<f64>,
    pub evidence: Vec<f64>,
    pub alignment: Vec<f64>,
    /// Empty unless spikes are rejected.
    pub n_spikes: Vec<u16>,
    /// For each spectrum, the indices of its spikes among the plan's channels. Empty like `n_spikes`.
    pub spikes: Vec<Vec<usize>>,
    /// Empty unless mismatch is tested.
    pub misfit: Vec<f64>,
    /// The sum of squares of each whitened spectrum.
    pub power: Vec<f64>,
    pub code_length: Vec<f64>,
    pub rss: Vec<f64>,
    pub status: Vec<u8>,
}

impl Fits {
    /// Room for spectra with so many members each, none of them fitted yet.
    pub fn new(sizes: impl ExactSizeIterator<Item = usize>, fixed: usize, evidence: usize) -> Self {
        let (spectra, mut total) = (sizes.len(), 0);
        let start = sizes.map(|size| (total, total += size).0).collect();
        let unknown = |count| vec![f64::NAN; count];
        Fits {
            start,
            count: vec![0; spectra],
            index: vec![0; total],
            amount: vec![0.0; total],
            error: vec![0.0; total],
            fixed_amounts: unknown(spectra * fixed),
            fixed_errors: unknown(spectra * fixed),
            evidence: unknown(spectra * evidence),
            alignment: Vec::new(),
            n_spikes: Vec::new(),
            spikes: Vec::new(),
            misfit: Vec::new(),
            power: unknown(spectra),
            code_length: unknown(spectra),
            rss: unknown(spectra),
            status: vec![Status::NoData as u8; spectra],
        }
    }

    pub fn entries(&self, at: usize) -> std::ops::Range<usize> {
        self.start[at]..self.start[at] + usize::from(self.count[at])
    }

    /// The library rows of a spectrum's model.
    pub fn members(&self, at: usize) -> &[u16] {
        &self.index[self.entries(at)]
    }

    pub fn amounts(&self, at: usize) -> &[f64] {
        &self.amount[self.entries(at)]
    }

    fn append_entries(&mut self, at: usize, other: &Fits, from: usize) {
        let entries = other.entries(from);
        (self.start[at], self.count[at]) = (self.index.len(), other.count[from]);
        self.index.extend(&other.index[entries.clone()]);
        self.amount.extend(&other.amount[entries.clone()]);
        self.error.extend(&other.error[entries]);
    }

    /// Replaces the model of spectrum `at` by these rising library rows, amounts and errors.
    pub fn set_members(&mut self, at: usize, members: impl ExactSizeIterator<Item = (u16, f64, f64)>) {
        (self.start[at], self.count[at]) = (self.index.len(), members.len() as u16);
        for (row, amount, error) in members {
            self.index.push(row);
            self.amount.push(amount);
            self.error.push(error);
        }
    }

    /// Makes spectrum `at` what `from` is in `other`, whose rows may be longer.
    pub fn replace(&mut self, at: usize, other: &Fits, from: usize) {
        self.append_entries(at, other, from);
        let copy_row = |ours: &mut [f64], theirs: &[f64]| {
            let (width, stride) = (ours.len() / self.count.len(), theirs.len() / other.count.len());
            ours[at * width..][..width].copy_from_slice(&theirs[from * stride..][..width]);
        };
        copy_row(&mut self.fixed_amounts, &other.fixed_amounts);
        copy_row(&mut self.fixed_errors, &other.fixed_errors);
        copy_row(&mut self.evidence, &other.evidence);
        copy_row(&mut self.alignment, &other.alignment);
        (self.code_length[at], self.rss[at]) = (other.code_length[from], other.rss[from]);
        (self.status[at], self.power[at]) = (other.status[from], other.power[from]);
    }

    /// Puts the members of all spectra in order, with no gaps.
    pub fn close_gaps(&mut self) {
        let ends = (0..self.count.len()).map(|at| self.entries(at).end);
        if ends.eq(self.start.iter().skip(1).copied().chain([self.index.len()])) && self.start[0] == 0 {
            return;
        }
        let old = Fits {
            start: self.start.clone(),
            count: self.count.clone(),
            index: std::mem::take(&mut self.index),
            amount: std::mem::take(&mut self.amount),
            error: std::mem::take(&mut self.error),
            ..Fits::default()
        };
        (0..self.count.len()).for_each(|at| self.append_entries(at, &old, at));
    }
}

/// One value for each member of each spectrum's model.
#[derive(Clone, Copy)]
pub struct Listing<'a> {
    pub count: &'a [u16],
    pub status: &'a [u8],
    pub index: &'a [u16],
    pub values: &'a [f64],
}

fn total(counts: &[u16]) -> usize {
    counts.iter().map(|&count| usize::from(count)).sum()
}

impl<'a> Listing<'a> {
    pub fn fits_together(self, columns: usize) -> bool {
        let highest = self.index.iter().fold(0, |highest, &column| column.max(highest));
        usize::from(highest) < columns
            && [self.index.len(), self.values.len()] == [total(self.count); 2]
            && self.status.len() == self.count.len()
    }

    pub fn parts(self, spectra: usize) -> impl Iterator<Item = Listing<'a>> {
        self.count.chunks(spectra).zip(self.status.chunks(spectra)).scan(0, move |end, (count, status)| {
            let entries = *end..*end + total(count);
            *end = entries.end;
            Some(Listing {
                count,
                status,
                index: &self.index[entries.clone()],
                values: &self.values[entries],
            })
        })
    }

    /// Writes the values into rows of zeros, and NaN into the rows of spectra that were not fitted.
    pub fn spread(self, cells: &mut [f64], columns: usize) {
        // A loop over each row's few entries would mispredict its end. So the rows' ends are marked among
        // the entries, and one loop runs over those.
        const ROWS: usize = 256;
        let mut ends = Vec::<u32>::new();
        for (part, cells) in self.parts(ROWS).zip(cells.chunks_mut(ROWS * columns)) {
            ends.clear();
            ends.resize(part.index.len() + 1, 0);
            let (mut end, mut row) = (0, 0);
            for &count in part.count {
                end += usize::from(count);
                ends[end] += 1;
            }
            for ((&ended, &column), &value) in ends.iter().zip(part.index).zip(part.values) {
                row += ended as usize;
                cells[row * columns + usize::from(column)] = value;
            }
            for (row, _) in part.status.iter().enumerate().filter(|&(_, &status)| !Status::is_fitted(status))
            {
                cells[row * columns..][..columns].fill(f64::NAN);
            }
        }
    }
}
