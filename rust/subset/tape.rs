//! The Cholesky factors of all subsets of one size, written out once for all spectra.
//!
//! Walking the subset tree, let t_l be a spectrum's component along what is left of candidate l beside the
//! members so far, at unit norm. Adding l would gain t_l². Adding j instead turns every later t_l into
//! a t_l + b t_j, where a and b depend on the library alone. A tape lists them in depth-first order.
//!
//! Rounding moves a model's gain by about ε (1 + Σ|amount|)², and Σ|amount| <= Σ w |t| over its members,
//! where w bounds the amounts that make up one unit of a member's new direction. By Cauchy-Schwarz the
//! error is at most `rounding(size)` (1 + Σ w² t²): each step carries its share as a relative `spread`.

use super::design::Design;
use super::judge::Scope;
use super::{Candidate, DEPENDENT};
use crate::numerics::parallel::Interrupted;

/// A tape ends after about this many steps, so that it stays in the second cache.
const LENGTH: usize = 1 << 16;
/// Sizes with at most this many subsets keep their tapes.
const KEPT: f64 = 4e5;
/// Scales amounts in the screen, so that any safely positive one exceeds every t.
pub const AMOUNT_SCALE: f64 = (1u32 << 26) as f64;

pub fn rounding(design: &Design, size: usize) -> f64 {
    (size + 1) as f64 * (4.0 + 0.25 * (design.vectors.columns() as f64).sqrt()) * f64::EPSILON
}

/// Whether members with this sum of w are so close to dependent that only the judge can tell if they count.
#[inline(always)]
pub fn is_doubtful(w_sum: f64) -> bool {
    w_sum * w_sum * DEPENDENT > 0.1
}

/// The addition of a member, followed by a step for each candidate that may still join.
#[derive(Clone, Copy)]
pub struct Node {
    pub member: Candidate,
    pub depth: u16,
    pub parent: u32,
    pub first_step: u32,
    pub steps: u32,
    /// With signs or limits: `depth + 1` amounts for a unit of this member's t, then as many for each last
    /// step's.
    pub first_amount: u32,
    /// For last members, what single precision can hide: a factor on the gain needed, a term on the amounts.
    pub deflation: f32,
    pub amount_slack: f32,
    pub spread: f64,
}

#[derive(Clone, Copy)]
pub struct Step {
    pub a: f64,
    pub b: f64,
    pub spread: f64,
    pub node: u32,
    pub candidate: Candidate,
    pub is_doubtful: bool,
}

#[derive(Clone, Copy)]
pub struct ScreenStep {
    pub a: f32,
    pub b: f32,
    pub candidate: u32,
}

#[derive(Clone, Default)]
pub struct Tape {
    pub nodes: Vec<Node>,
    pub steps: Vec<Step>,
    pub screen_steps: Vec<ScreenStep>,
    pub amounts: Vec<f64>,
    pub screen_amounts: Vec<f32>,
    /// With limits: the amount of each step's own candidate, for a unit of its t.
    pub own_amounts: Vec<f64>,
}

impl Tape {
    /// The subset that a last step completes.
    #[inline(always)]
    pub fn members(&self, step: usize, members: &mut [Candidate]) {
        let (step, last) = (&self.steps[step], members.len() - 1);
        members[last] = step.candidate;
        let mut node = step.node;
        for member in members[..last].iter_mut().rev() {
            (*member, node) = (self.nodes[node as usize].member, self.nodes[node as usize].parent);
        }
    }
}

/// How much of the writing to charge to one pass. A tape that is kept may serve later tiles too.
pub fn share_of_writing(design: &Design, size: usize, scope: Scope) -> f64 {
    match design.tapes[size].get() {
        _ if !is_kept(design, size, scope) => 1.0,
        Some(_) => 0.0,
        None if design.is_reused => 0.5,
        None => 1.0,
    }
}

fn is_kept(design: &Design, size: usize, scope: Scope) -> bool {
    scope == Scope::default() && design.subsets[size] <= KEPT
}

/// Plays the tapes of all allowed subsets of `size`.
pub fn for_each(
    design: &Design,
    size: usize,
    scope: Scope,
    play: &mut dyn FnMut(&Tape) -> Result<(), Interrupted>,
) -> Result<(), Interrupted> {
    if !is_kept(design, size, scope) {
        return write(design, size, scope, &mut |tape| play(tape));
    }
    let tapes = design.tapes[size].get_or_try_init(|| {
        let mut tapes = Vec::new();
        let mut keep = |tape: &mut Tape| {
            tapes.push(std::mem::take(tape));
            Ok(())
        };
        write(design, size, scope, &mut keep).map(|()| Box::new(tapes))
    })?;
    tapes.iter().try_for_each(play)
}

/// A candidate beside the members so far.
#[derive(Clone, Copy)]
struct Entrant {
    candidate: Candidate,
    /// Its squared distance from their span, and one over the distance.
    left: f64,
    own: f64,
    w: f64,
    a: f64,
    b: f64,
}

#[derive(Clone, Default)]
struct Level {
    entrants: Vec<Entrant>,
    /// For each entrant, its row of the Cholesky factor and, with signs, of the inverse: `depth` numbers
    /// each.
    factors: Vec<f64>,
    amounts: Vec<f64>,
    /// Which entrant is the current member, and the sum of w over the members before it.
    chosen: usize,
    w_before: f64,
}

struct Writer<'a> {
    design: &'a Design,
    size: usize,
    levels: Vec<Level>,
    /// The nodes of the current members that this tape already has.
    path: Vec<u32>,
    tape: Tape,
    flush: &'a mut dyn FnMut(&mut Tape) -> Result<(), Interrupted>,
}

fn write(
    design: &Design,
    size: usize,
    scope: Scope,
    flush: &mut dyn FnMut(&mut Tape) -> Result<(), Interrupted>,
) -> Result<(), Interrupted> {
    let entrant = |candidate| Entrant { candidate, left: 1.0, own: 1.0, w: 1.0, a: 1.0, b: 0.0 };
    let is_free = |&candidate: &Candidate| ![scope.banned, scope.required].contains(&Some(candidate));
    let others = (0..design.count() as Candidate).filter(is_free);
    let mut entrants: Vec<_> = scope.required.into_iter().chain(others).map(entrant).collect();
    let firsts = if scope.required.is_some() { 1 } else { entrants.len() };
    let levels = vec![Level::default(); size.max(2)];
    let mut writer = Writer { design, size, levels, path: Vec::new(), tape: Tape::default(), flush };
    if size == 1 {
        // Single candidates follow a member that does not exist, whose t is zero.
        entrants.truncate(firsts);
        writer.levels[0].entrants =
            vec![Entrant { own: 0.0, w: 0.0, ..entrant(design.count() as Candidate) }];
        writer.levels[1].amounts = vec![0.0; entrants.len()];
        writer.levels[1].entrants = entrants;
        writer.emit(0);
    } else {
        writer.levels[0].entrants = entrants;
        writer.descend(0, firsts)?;
    }
    (writer.flush)(&mut writer.tape)
}

impl Writer<'_> {
    fn descend(&mut self, depth: usize, choices: usize) -> Result<(), Interrupted> {
        let still_needed = self.size - depth - 1;
        for chosen in 0..choices.min(self.levels[depth].entrants.len().saturating_sub(still_needed)) {
            self.path.truncate(depth);
            self.eliminate(depth, chosen);
            if still_needed > 1 {
                self.descend(depth + 1, usize::MAX)?;
            } else if !self.levels[depth + 1].entrants.is_empty() {
                if self.tape.steps.len() >= LENGTH {
                    (self.flush)(&mut self.tape)?;
                    let Tape { nodes, steps, screen_steps, amounts, screen_amounts, own_amounts } =
                        &mut self.tape;
                    let _ = (nodes.clear(), steps.clear(), screen_steps.clear(), amounts.clear());
                    let _ = (screen_amounts.clear(), own_amounts.clear());
                    self.path.clear();
                }
                (self.path.len()..=depth).for_each(|depth| self.emit(depth));
            }
        }
        Ok(())
    }

    /// Makes the next level: the later entrants, beside the chosen one too.
    fn eliminate(&mut self, depth: usize, chosen: usize) {
        let [level, next, ..] = &mut self.levels[depth..] else { unreachable!("a level per member") };
        let (member, design) = (level.entrants[chosen], self.design);
        (level.chosen, next.w_before) = (chosen, level.w_before + member.w);
        next.entrants.clear();
        next.factors.clear();
        next.amounts.clear();
        let (cosines, is_last) = (design.gram(member.candidate), depth + 2 == self.size);
        let member_factors = &level.factors[chosen * depth..][..depth];
        for (place, entrant) in level.entrants.iter().enumerate().skip(chosen + 1) {
            let factors = &level.factors[place * depth..][..depth];
            let known: f64 = factors.iter().zip(member_factors).map(|(a, b)| a * b).sum();
            let factor = (cosines[usize::from(entrant.candidate)] - known) * member.own;
            let left = entrant.left - factor * factor;
            if left < 0.5 * DEPENDENT || design.share_a_group(member.candidate, entrant.candidate) {
                continue;
            }
            let own = 1.0 / left.sqrt();
            let (a, b) = (own * entrant.left * entrant.own, -factor * own);
            let w = a * entrant.w + b.abs() * member.w;
            next.entrants.push(Entrant { candidate: entrant.candidate, left, own, w, a, b });
            if !is_last {
                next.factors.extend(factors.iter().copied().chain([factor]));
            }
            if design.needs_amounts() {
                let mixed = |i| a * level.amounts[place * depth + i] + b * level.amounts[chosen * depth + i];
                next.amounts.extend((0..depth).map(mixed).chain([b * member.own]));
            }
        }
    }

    fn emit(&mut self, depth: usize) {
        let (level, next, tape) = (&self.levels[depth], &self.levels[depth + 1], &mut self.tape);
        let (member, rounding) = (level.entrants[level.chosen], rounding(self.design, self.size));
        let (node, first_step, first_amount) =
            (tape.nodes.len() as u32, tape.steps.len(), tape.amounts.len());
        tape.steps.extend(next.entrants.iter().map(|&Entrant { candidate, a, b, w, .. }| Step {
            a,
            b,
            spread: rounding * w * w,
            node,
            candidate,
            is_doubtful: is_doubtful(next.w_before + w),
        }));
        let narrow = |e: &Entrant| ScreenStep { a: e.a as f32, b: e.b as f32, candidate: e.candidate.into() };
        tape.screen_steps.extend(next.entrants.iter().map(narrow));
        if self.design.limits.is_some() {
            tape.own_amounts.extend(next.entrants.iter().map(|entrant| entrant.own));
        }
        if self.design.needs_amounts() {
            tape.amounts.extend(&level.amounts[level.chosen * depth..][..depth]);
            tape.amounts.push(member.own);
            if depth + 2 >= self.size {
                tape.amounts.extend(&next.amounts);
            }
            tape.screen_amounts
                .extend(tape.amounts[first_amount..].iter().map(|x| (x * AMOUNT_SCALE) as f32));
        }
        // Single precision moves t by under 4 ε a times the root of the last two members' gain.
        let (a, w) = next.entrants.iter().fold((1.0, member.w), |(a, w), e| (e.a.max(a), e.w.max(w)));
        let epsilon = f64::from(f32::EPSILON);
        tape.nodes.push(Node {
            member: member.candidate,
            depth: depth as u16,
            parent: self.path.last().copied().unwrap_or(0),
            first_step: first_step as u32,
            steps: next.entrants.len() as u32,
            first_amount: first_amount as u32,
            deflation: ((1.0 + epsilon * (6.0 + 12.0 * a)) * (1.0 + rounding * w * w)).recip() as f32,
            amount_slack: (AMOUNT_SCALE * 4.0 * epsilon * (1.0 + next.w_before + w * (1.0 + a))) as f32,
            spread: rounding * member.w * member.w,
        });
        self.path.push(node);
    }
}
