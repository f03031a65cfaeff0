//! Anderson's acceleration of an iteration `v <- v + step(v)`.
//!
//! The next point mixes the last few images, with the weights that make the same mix of their steps shortest.

use karush_core::dense::{Table, Vector, combine, dot, dots, vectorized};

/// The differences that are kept.
const MEMORY: usize = 8;
/// The share that each diagonal entry of their Gram matrix gains, as they may be dependent.
const RIDGE: f64 = 1e-10;
/// A mix is undone if the square of its step is this many times the last.
const WORSE: f64 = 4.0;

#[derive(Default)]
pub struct Anderson {
    /// How the step grew from each point to the next, and how its image fell.
    growths: Table,
    falls: Table,
    gram: [[f64; MEMORY]; MEMORY],
    last_step: Vector,
    last_image: Vector,
    last_square: f64,
    /// The points since the last restart.
    seen: usize,
}

impl Anderson {
    /// Starts on vectors of this length.
    pub fn reset(&mut self, len: usize) {
        self.growths.resize(MEMORY, len);
        self.falls.resize(MEMORY, len);
        self.last_step.resize(len);
        self.last_image.resize(len);
        self.seen = 0;
    }

    /// Moves `point`, from which the plain iteration would take `step`. Both are padded with zeros.
    pub fn advance(&mut self, point: &mut [f64], step: &[f64]) {
        vectorized(
            #[inline(always)]
            || {
                let square = dot(step, step);
                if self.seen > 1 && square > WORSE * self.last_square {
                    self.seen = 0;
                    return point.copy_from_slice(&self.last_image);
                }
                let (held, slot) = (self.seen.min(MEMORY), (self.seen + MEMORY - 1) % MEMORY);
                let len = point.len();
                let (growth, fall) =
                    (&mut self.growths.row_mut(slot)[..len], &mut self.falls.row_mut(slot)[..len]);
                let (last_step, last_image) = (&mut self.last_step[..len], &mut self.last_image[..len]);
                for (i, &step) in step[..len].iter().enumerate() {
                    point[i] += step;
                    (growth[i], fall[i]) = (step - last_step[i], last_image[i] - point[i]);
                    (last_step[i], last_image[i]) = (step, point[i]);
                }
                (self.last_square, self.seen) = (square, self.seen + 1);
                if held > 0 {
                    let weights = self.weights(held, slot, step);
                    combine(point, self.falls.rows().slice(0..held), &weights);
                }
            },
        );
    }

    /// Solves the normal equations of `step = growths' weights`, after a change of the growth in `slot`.
    #[inline(always)]
    fn weights(&mut self, held: usize, slot: usize, step: &[f64]) -> [f64; MEMORY] {
        let (growths, mut products, mut weights) =
            (self.growths.rows().slice(0..held), [0.0; MEMORY], [0.0; MEMORY]);
        dots(&mut products, growths, growths.row(slot));
        dots(&mut weights, growths, step);
        products[slot] *= 1.0 + RIDGE;
        self.gram[slot] = products;
        (0..held).for_each(|i| self.gram[i][slot] = products[i]);

        // Gauss and Jordan's elimination, which works on whole rows.
        let (mut rows, mut inverses) = (self.gram, [0.0; MEMORY]);
        for k in 0..held {
            let (pivot_row, own) = (rows[k], weights[k]);
            inverses[k] = if pivot_row[k] > f64::MIN_POSITIVE { 1.0 / pivot_row[k] } else { 0.0 };
            for i in (0..held).filter(|&i| i != k) {
                let share = rows[i][k] * inverses[k];
                rows[i] = std::array::from_fn(|j| rows[i][j] - share * pivot_row[j]);
                weights[i] -= share * own;
            }
        }
        std::array::from_fn(|k| weights[k] * inverses[k])
    }
}
