//! The geometry of the page's pictures: lane strips and pressure curves.

use std::fmt::Write;

use super::model::{Access, Alternative, Group, Registers, Usage};

/// The pixels of the widest strip, and of a lane if there is room.
const MAX_WIDTH: f32 = 560.0;
const BYTE_WIDTH: f32 = 14.0;
const CHANNEL_WIDTH: f32 = 48.0;
/// An untouched stretch is drawn no longer than this many lanes.
const MAX_GAP: i64 = 8;
const ROW_HEIGHT: usize = 20;
/// The pixels of a label's character.
const CHARACTER_WIDTH: f32 = 6.2;

/// The lanes that any alternative of a group touches, laid out from left to right.
pub struct Axis {
    /// For each touched stretch, its first lane and where that is drawn, in lanes.
    stretches: Vec<(i64, i64)>,
    pixels_per_lane: f32,
    pub width: u32,
}

/// A rectangle of a strip, in pixels.
pub struct Bar {
    pub x: u32,
    pub y: usize,
    pub width: u32,
}

/// One run of an access's lanes.
pub struct Fill {
    pub bar: Bar,
    pub class: &'static str,
}

/// One access in a strip.
pub struct Shape<'r> {
    pub access: &'r Access,
    pub fills: Vec<Fill>,
    /// One for each unbroken range of its lanes.
    pub outlines: Vec<Bar>,
    /// Empty where it would not fit.
    pub label: &'r str,
}

/// The accesses of a plan, in as few rows as their overlaps allow.
pub struct Strip<'r> {
    pub shapes: Vec<Shape<'r>>,
    pub height: usize,
}

impl Axis {
    pub fn of(group: &Group) -> Self {
        let accesses = group.alternatives.iter().flat_map(|alternative| &alternative.accesses);
        let mut runs: Vec<(i64, i64)> =
            accesses.flat_map(|access| &access.runs).map(|run| (run.start, run.end)).collect();
        runs.sort_unstable();
        let (mut stretches, mut end, mut length) = (Vec::new(), None, 0);
        for run in runs {
            let gap = end.map(|end: i64| run.0 - end);
            if gap.is_none_or(|gap| gap > MAX_GAP) {
                length += gap.map_or(0, |_| MAX_GAP);
                stretches.push((run.0, length));
                end = Some(run.0);
            }
            length += end.map_or(0, |end| (run.1 - end).max(0));
            end = end.max(Some(run.1));
        }
        let roomy = if group.family == "image" { CHANNEL_WIDTH } else { BYTE_WIDTH };
        let pixels_per_lane = roomy.min(MAX_WIDTH / length.max(1) as f32);
        Self { stretches, pixels_per_lane, width: (length as f32 * pixels_per_lane) as u32 + 2 }
    }

    fn x(&self, lane: i64) -> u32 {
        let (first, drawn) = self.stretches[self.stretches.partition_point(|&(first, _)| first <= lane) - 1];
        ((drawn + lane - first) as f32 * self.pixels_per_lane) as u32 + 1
    }

    pub fn strip<'r>(&self, alternative: &'r Alternative) -> Strip<'r> {
        let mut row_ends: Vec<i64> = Vec::new();
        let mut shapes = Vec::new();
        for access in &alternative.accesses {
            let starts = access.runs.iter().map(|run| run.start);
            let (Some(start), Some(end)) = (starts.min(), access.runs.iter().map(|run| run.end).max()) else {
                continue;
            };
            let row = row_ends.iter().position(|&taken| taken <= start).unwrap_or(row_ends.len());
            row_ends.resize(row_ends.len().max(row + 1), end);
            row_ends[row] = end;
            let bar = |start, end| Bar {
                x: self.x(start),
                y: row * ROW_HEIGHT + 1,
                width: (self.x(end) - self.x(start)).max(1),
            };
            let class = |usage| match usage {
                Usage::Wanted => "wanted",
                Usage::Shared => "shared",
                Usage::OverFetched => "extra",
            };
            let fills =
                access.runs.iter().map(|run| Fill { bar: bar(run.start, run.end), class: class(run.usage) }).collect();
            let ranges = access.runs.chunk_by(|run, next| run.end == next.start);
            let outlines: Vec<Bar> = ranges.map(|range| bar(range[0].start, range[range.len() - 1].end)).collect();
            let fits = access.lanes.len() as f32 * CHARACTER_WIDTH + 5.0 <= outlines[0].width as f32;
            shapes.push(Shape { access, fills, outlines, label: if fits { &access.lanes } else { "" } });
        }
        Strip { shapes, height: row_ends.len() * ROW_HEIGHT }
    }
}

/// The pressure on one register file, in a box of [`Curves::WIDTH`] by [`Curves::HEIGHT`].
pub struct Curves {
    /// The outlines of the areas under the curves, as SVG points.
    pub before: String,
    pub after: String,
    /// The height of the occupancy step, from the top.
    pub limit: i32,
}

impl Curves {
    pub const WIDTH: usize = 400;
    pub const HEIGHT: i32 = 64;

    pub fn of(registers: &Registers) -> Self {
        let (before, after) = registers.peaks();
        let top = before.max(after).max(registers.limit).max(1);
        let y =
            |count: i32| Self::HEIGHT - (i64::from(count.max(0)) * i64::from(Self::HEIGHT - 4) / i64::from(top)) as i32;
        let steps = |samples: &[i32]| {
            let (mut points, mut done) = (format!("0,{}", Self::HEIGHT), 0);
            for level in samples.chunk_by(|a, b| a == b) {
                let [left, right] = [done, done + level.len()].map(|sample| sample * Self::WIDTH / samples.len());
                let _ = write!(points, " {left},{0} {right},{0}", y(level[0]));
                done += level.len();
            }
            format!("{points} {},{}", Self::WIDTH, Self::HEIGHT)
        };
        Self { before: steps(&registers.before), after: steps(&registers.after), limit: y(registers.limit) }
    }
}
