//! An atmosphere as a table with one row for each quantity.

/// The rows that mix the components come first: the first one's share, and that of stray light.
pub const FILLING: usize = 0;
pub const STRAY: usize = 1;
const MIXING_ROWS: usize = 2;

/// The rows of a component.
pub const TEMPERATURE: usize = 0;
/// Holds the logarithm of the electron pressure.
pub const PRESSURE: usize = 1;
pub const MICROTURBULENCE: usize = 2;
pub const FIELD: usize = 3;
pub const VELOCITY: usize = 4;
pub const INCLINATION: usize = 5;
pub const AZIMUTH: usize = 6;
pub const MACROTURBULENCE: usize = 7;
const COMPONENT_ROWS: usize = 8;

pub const LN_PRESSURE_RANGE: (f64, f64) = (-18.0, 16.0);
const UNBOUNDED: (f64, f64) = (f64::NEG_INFINITY, f64::INFINITY);

/// What a fit knows about a quantity.
pub struct Traits {
    /// The range that a fitted value is clipped to.
    pub range: (f64, f64),
    /// A change that matters, over which the profiles are still fairly linear.
    pub scale: f64,
    /// How far inside its range a value must stay to have any effect on the fit.
    pub margin: f64,
}

pub fn traits(row: usize) -> Traits {
    let (range, scale, margin) = match quantity_of(row) {
        None => ((0.0, 1.0), 0.1, if row == FILLING { 1e-3 } else { 0.0 }),
        Some((_, TEMPERATURE)) => ((2300.0, 15_000.0), 250.0, 0.0),
        Some((_, PRESSURE)) => (LN_PRESSURE_RANGE, 0.4, 0.0),
        Some((_, MICROTURBULENCE | MACROTURBULENCE)) => ((0.0, 20.0), 0.5, 0.02),
        Some((_, FIELD)) => ((0.0, 10_000.0), 300.0, 0.5),
        Some((_, VELOCITY)) => ((-100.0, 100.0), 0.8, 0.0),
        Some((_, INCLINATION)) => ((0.0, 180.0), 15.0, 0.3),
        Some(_) => (UNBOUNDED, 15.0, 0.0),
    };
    Traits { range, scale, margin }
}

pub const fn rows_of(components: usize) -> usize {
    MIXING_ROWS + components * COMPONENT_ROWS
}

pub const fn row_of(component: usize, quantity: usize) -> usize {
    rows_of(component) + quantity
}

/// The component and the quantity in a row, unless it is one that mixes.
pub fn quantity_of(row: usize) -> Option<(usize, usize)> {
    row.checked_sub(MIXING_ROWS).map(|place| (place / COMPONENT_ROWS, place % COMPONENT_ROWS))
}

/// A quantity that does not vary with depth repeats its value.
#[derive(Clone, Default)]
pub struct Model {
    pub values: Vec<f64>,
    pub depths: usize,
}

impl Model {
    pub fn rows(&self) -> usize {
        self.values.len() / self.depths
    }

    pub fn components(&self) -> usize {
        self.rows() / COMPONENT_ROWS
    }

    pub fn row(&self, row: usize) -> &[f64] {
        &self.values[row * self.depths..][..self.depths]
    }

    pub fn row_mut(&mut self, row: usize) -> &mut [f64] {
        &mut self.values[row * self.depths..][..self.depths]
    }

    pub fn of(&self, component: usize, quantity: usize) -> &[f64] {
        self.row(row_of(component, quantity))
    }

    /// The least and the greatest value in a row.
    pub fn extremes(&self, row: usize) -> (f64, f64) {
        let widen = |(least, most): (f64, f64), &value: &f64| (least.min(value), most.max(value));
        self.row(row).iter().fold((f64::INFINITY, f64::NEG_INFINITY), widen)
    }

    pub fn temperature_and_pressure(&mut self, component: usize) -> (&[f64], &mut [f64]) {
        let both = &mut self.values[row_of(component, TEMPERATURE) * self.depths..][..2 * self.depths];
        let (temperature, pressure) = both.split_at_mut(self.depths);
        (temperature, pressure)
    }

    pub fn assign(&mut self, other: &Model) {
        self.values.clone_from(&other.values);
        self.depths = other.depths;
    }

    /// Every `stride`-th depth, from the top.
    pub fn thinned(&self, stride: usize) -> Model {
        let values = self.values.chunks(self.depths).flat_map(|row| row.iter().step_by(stride)).copied();
        Model { values: values.collect(), depths: self.depths.div_ceil(stride) }
    }
}
