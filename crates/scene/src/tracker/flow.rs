//! How things move in each part of the picture, learnt from the tracks. It gives a new object its first velocity.

use crate::vector::Vector;

/// The cells along each side of the picture.
const CELLS: usize = 12;
/// The weight of the newest velocity in a cell's averages.
const WEIGHT: f32 = 0.3;
/// A cell says nothing if its velocities scatter by more than this share of their mean, as where people walk both ways.
const MOST_SCATTER: f32 = 0.5;

#[derive(Debug, Clone, Copy)]
struct Cell {
    velocity: Vector,
    variance: f32,
}

#[derive(Debug)]
pub struct Flow(Box<[[Option<Cell>; CELLS]; CELLS]>);

impl Default for Flow {
    fn default() -> Self {
        Self(Box::new([[None; CELLS]; CELLS]))
    }
}

impl Flow {
    /// Notes that an object left `place` at this velocity.
    pub fn learn(&mut self, place: Vector, velocity: Vector) {
        let [column, row] = cell_of(place);
        let cell = self.0[row][column].get_or_insert(Cell { velocity, variance: 0.0 });
        let error = velocity - cell.velocity;
        cell.velocity = cell.velocity + error * WEIGHT;
        cell.variance += (error.dot(error) - cell.variance) * WEIGHT;
    }

    /// Gives this velocity to the cells that know nothing yet, on the `step` that led to `place`. The next object may
    /// be first seen anywhere on that.
    pub fn suggest(&mut self, place: Vector, velocity: Vector, step: Vector) {
        let count = ((step.length() * CELLS as f32) as usize).min(CELLS) + 1;
        for index in 0..count {
            let [column, row] = cell_of(place - step * (index as f32 / count as f32));
            self.0[row][column].get_or_insert(Cell { velocity, variance: 0.0 });
        }
    }

    /// The usual velocity at `place`, or beside it if nothing has been there yet.
    pub fn at(&self, place: Vector) -> Option<Vector> {
        let [column, row] = cell_of(place);
        let around = |middle: usize| middle.saturating_sub(1)..(middle + 2).min(CELLS);
        let mut neighbours = self.0[around(row)].iter().flat_map(|cells| &cells[around(column)]).flatten();
        let cell = self.0[row][column].as_ref().or_else(|| neighbours.next())?;
        (cell.variance.sqrt() <= MOST_SCATTER * cell.velocity.length()).then_some(cell.velocity)
    }
}

fn cell_of(place: Vector) -> [usize; 2] {
    [place.x, place.y].map(|along| ((along * CELLS as f32) as usize).min(CELLS - 1))
}
