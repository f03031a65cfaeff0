//! Sparse Cholesky factorizations of one matrix with different diagonals.

use std::sync::mpsc::{self, RecvTimeoutError};
use std::time::Duration;

use faer::dyn_stack::{MemBuffer, MemStack};
use faer::perm::PermRef;
use faer::sparse::linalg::amd;
use faer::sparse::linalg::cholesky::{SymbolicCholesky, SymmetricOrdering, factorize_symbolic_cholesky};
use faer::sparse::{SparseColMatRef, SymbolicSparseColMatRef};
use faer::{Par, Side};
use karush_core::{Error, Result, interrupt};

use super::Quadratic;
use super::parts::separator;

/// The entries of the largest factor: 800 MB.
const MAX_ENTRIES: f64 = 1e8;
/// Rough costs on one core, in seconds. They decide what is tried, so no clock may enter them.
const PER_LINK: f64 = 6e-8;
const PER_SQUARED_SEPARATOR: f64 = 1e-9;
const PER_ENTRY: f64 = 4e-9;
pub const PER_MULTIPLY_ADD: f64 = 4e-11;

/// The least seconds that ordering the matrix of `quadratic` takes.
pub fn ordering_seconds(quadratic: &Quadratic) -> f64 {
    PER_LINK * (quadratic.entries() / 2 + quadratic.len()) as f64
}

/// The upper triangle by columns, each ending with its diagonal entry.
struct Triangle {
    starts: Vec<u32>,
    rows: Vec<u32>,
    values: Vec<f64>,
}

impl Triangle {
    fn new(quadratic: &Quadratic, scale: f64) -> Self {
        let mut triangle = Self { starts: vec![0], rows: Vec::new(), values: Vec::new() };
        for j in 0..quadratic.len() {
            for (i, weight) in quadratic.row(j).take_while(|&(i, _)| i < j).chain([(j, 0.0)]) {
                triangle.rows.push(i as u32);
                triangle.values.push(scale * weight);
            }
            triangle.starts.push(triangle.rows.len() as u32);
        }
        triangle
    }

    fn pattern(&self) -> SymbolicSparseColMatRef<'_, u32> {
        let n = self.starts.len() - 1;
        SymbolicSparseColMatRef::new_checked(n, n, &self.starts, None, &self.rows)
    }
}

/// A matrix, ordered, with room for its factor.
pub struct Cholesky {
    matrix: Triangle,
    symbolic: SymbolicCholesky<u32>,
    factor: Vec<f64>,
    scratch: MemBuffer,
    /// The seconds that a factorization should take.
    pub seconds: f64,
}

impl Cholesky {
    /// Orders `scale * C`, unless that and one factorization should take more than `seconds`.
    pub fn new(quadratic: &Quadratic, scale: f64, seconds: f64) -> Result<Option<Self>> {
        let left = seconds - ordering_seconds(quadratic);
        if left < 0.0 {
            return Ok(None);
        }
        let separating = PER_SQUARED_SEPARATOR * (separator(quadratic) as f64).powi(2);
        if left < separating {
            return Ok(None);
        }
        let matrix = Triangle::new(quadratic, scale);
        abandonable(ordering_seconds(quadratic) + separating, move || Self::ordered(matrix, left))
    }

    fn ordered(matrix: Triangle, limit: f64) -> Option<Self> {
        let (pattern, n) = (matrix.pattern(), matrix.starts.len() - 1);
        let (mut order, mut places) = (vec![0; n], vec![0; n]);
        let mut scratch = MemBuffer::try_new(amd::order_scratch::<u32>(n, matrix.rows.len())).ok()?;
        let stack = MemStack::new(&mut scratch);
        let work = amd::order(&mut order, &mut places, pattern, Default::default(), stack).ok()?;
        let seconds = PER_MULTIPLY_ADD * work.n_mult_subs_ldl + PER_ENTRY * work.n_div;
        if seconds > limit || work.n_div > MAX_ENTRIES {
            return None;
        }
        let ordering = SymmetricOrdering::Custom(PermRef::new_checked(&order, &places, n));
        let symbolic =
            factorize_symbolic_cholesky(pattern, Side::Upper, ordering, Default::default()).ok()?;
        let scratch = symbolic.factorize_numeric_llt_scratch::<f64>(Par::Seq, Default::default());
        let (scratch, factor) = (MemBuffer::try_new(scratch).ok()?, vec![0.0; symbolic.len_val()]);
        Some(Self { matrix, symbolic, factor, scratch, seconds })
    }

    /// At least the entries of the factor.
    pub fn entries(&self) -> usize {
        self.factor.len()
    }

    /// Whether the matrix can be factored with this diagonal. No pivot is perturbed.
    pub fn factor(&mut self, diagonal: &[f64]) -> bool {
        for (&end, &entry) in self.matrix.starts[1..].iter().zip(diagonal) {
            self.matrix.values[end as usize - 1] = entry;
        }
        let matrix = SparseColMatRef::new(self.matrix.pattern(), &self.matrix.values);
        let (stack, unperturbed) = (MemStack::new(&mut self.scratch), Default::default());
        self.symbolic
            .factorize_numeric_llt(
                &mut self.factor,
                matrix,
                Side::Upper,
                unperturbed,
                Par::Seq,
                stack,
                Default::default(),
            )
            .is_ok()
    }
}

/// Runs `work`, which cannot be stopped and should take about `seconds`. Unless that is brief, it runs on
/// another thread, which an interrupt leaves to finish alone.
pub fn abandonable<T: Send + 'static>(seconds: f64, work: impl FnOnce() -> T + Send + 'static) -> Result<T> {
    const BRIEF: f64 = 5e-3;
    if seconds < BRIEF {
        return Ok(work());
    }
    let (sender, receiver) = mpsc::channel();
    let failed = |cause: &dyn std::error::Error| Error::Numerical(format!("a factorization failed: {cause}"));
    std::thread::Builder::new().spawn(move || drop(sender.send(work()))).map_err(|cause| failed(&cause))?;
    loop {
        match receiver.recv_timeout(Duration::from_millis(50)) {
            Err(RecvTimeoutError::Timeout) => interrupt::check()?,
            result => return result.map_err(|cause| failed(&cause)),
        }
    }
}
