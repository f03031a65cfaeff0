//! MPS and QPS files, in the free or the fixed format. What solvers read in different ways is refused.

mod fields;
mod quadratic;
mod reader;
mod rows;
mod section;

use karush_core::{Error, Result, require};

use crate::Entries;
use fields::Format;
use reader::Reader;

/// The problem in an MPS or QPS file: optimize `1/2 x'Qx + q'x + offset` subject to `lower <= Ax <= upper`
/// and `lb <= x <= ub`.
///
/// ```
/// let mps = karush_read::Mps::parse("ROWS\n N cost\n G need\nCOLUMNS\n x cost 2 need 1\nRHS\n need 3\nENDATA")?;
/// assert_eq!((mps.cost, mps.lower, mps.upper), (vec![2.0], vec![3.0], vec![f64::INFINITY]));
/// # karush_core::Result::Ok(())
/// ```
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Mps {
    /// Whether the objective is maximized.
    pub maximize: bool,
    /// The variables' names.
    pub names: Vec<String>,
    /// Both triangles of `Q`.
    pub quadratic: Entries,
    /// `q`.
    pub cost: Vec<f64>,
    /// The objective's constant.
    pub offset: f64,
    /// `A`.
    pub matrix: Entries,
    /// The rows' lower limits.
    pub lower: Vec<f64>,
    /// The rows' upper limits.
    pub upper: Vec<f64>,
    /// The variables' lower bounds.
    pub lb: Vec<f64>,
    /// The variables' upper bounds.
    pub ub: Vec<f64>,
}

impl Mps {
    /// Reads the text of a file. An error names the line at fault.
    pub fn parse(text: &str) -> Result<Self> {
        require!(!text.is_empty(), "it is empty");
        // If neither format fits, the one that got further explains why.
        let mut furthest = (0, String::new());
        for format in [Format::Free, Format::Fixed] {
            let mut reader = Reader::default();
            match reader.read(text, format) {
                Ok(()) => return Ok(reader.finish()),
                Err(Error::Input(cause)) if reader.line > furthest.0 => {
                    furthest =
                        (reader.line, format!("line {}: {cause}", reader.blamed.unwrap_or(reader.line)));
                }
                Err(Error::Input(_)) => {}
                Err(other) => return Err(other),
            }
        }
        Err(Error::Input(furthest.1))
    }
}
