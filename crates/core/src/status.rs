//! How an instance ended, and what a call does about the instances that failed.

use std::fmt;
use std::str::FromStr;

use ndarray::{ArrayD, Dimension};

use crate::Error;
use crate::batch::Tuple;

/// The outcome for one instance.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[repr(i8)]
pub enum Status {
    /// The optimality conditions were checked on the caller's data.
    Solved = 0,
    /// No point meets the constraints.
    Infeasible = 1,
    /// The objective falls without limit.
    Unbounded = 2,
    /// The data holds a NaN, or a nonconvex cost where convexity is required.
    Invalid = 3,
    /// No answer could be certified.
    #[default]
    NotConverged = 4,
}

impl Status {
    const FAILURES: [Self; 4] = [Self::Infeasible, Self::Unbounded, Self::Invalid, Self::NotConverged];

    /// Fills the entries of each instance that has another status. The array must be contiguous.
    pub fn fill_others(self, status: &ArrayD<Self>, array: &mut ArrayD<f64>, filler: f64) {
        let width = array.len() / status.len().max(1);
        let entries = array.as_slice_mut().expect("outputs are contiguous");
        for (instance, _) in status.iter().enumerate().filter(|(_, status)| **status != self) {
            entries[instance * width..][..width].fill(filler);
        }
    }

    /// What this status means, and what to do about it.
    pub fn cause_and_remedy(self) -> &'static str {
        match self {
            Self::Solved => "solved",
            Self::Infeasible => "infeasible: no point meets the constraints. Relax those that conflict",
            Self::Unbounded => "unbounded: the objective falls without limit. Add bounds or curvature",
            Self::Invalid => {
                "invalid: the data holds NaN, a misplaced infinity or a value out of its range, or a cost that \
                 must be convex is not. Check the inputs, and that any Q is positive semidefinite"
            }
            Self::NotConverged => {
                "not converged: no answer could be certified. Raise max_iter or tol, rescale the problem, or \
                 check that its constraints leave room inside and bound the solution"
            }
        }
    }
}

impl TryFrom<i8> for Status {
    type Error = Error;

    fn try_from(code: i8) -> Result<Self, Error> {
        let mut all = [Self::Solved].into_iter().chain(Self::FAILURES);
        all.find(|status| *status as i8 == code)
            .ok_or_else(|| Error::Input(format!("{code} is not a status")))
    }
}

/// What a call does when an instance is not solved.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum OnFailure {
    /// Return [`Error::Unsolved`].
    #[default]
    Raise,
    /// Fill the instance's outputs with NaN. Its gradient is zero.
    Nan,
    /// Fill the instance's outputs with zeros. Its gradient is zero.
    Zero,
}

impl OnFailure {
    /// Fails, or fills the `outputs` of the instances that were not solved.
    pub fn apply<'a>(
        self,
        status: &ArrayD<Status>,
        outputs: impl IntoIterator<Item = &'a mut ArrayD<f64>>,
    ) -> Result<(), Error> {
        if status.iter().all(|status| *status == Status::Solved) {
            return Ok(());
        }
        let filler = match self {
            Self::Raise => return Err(Failure { status: status.clone() }.into()),
            Self::Nan => f64::NAN,
            Self::Zero => 0.0,
        };
        outputs.into_iter().for_each(|output| Status::Solved.fill_others(status, output, filler));
        Ok(())
    }
}

impl FromStr for OnFailure {
    type Err = Error;

    fn from_str(name: &str) -> Result<Self, Error> {
        match name {
            "raise" => Ok(Self::Raise),
            "nan" => Ok(Self::Nan),
            "zero" => Ok(Self::Zero),
            _ => Err(Error::Input(format!("on_failure must be 'raise', 'nan' or 'zero', not {name:?}"))),
        }
    }
}

/// The statuses of a batch in which something failed. Displays the instances, causes and remedies.
#[derive(Clone, Debug)]
pub struct Failure {
    /// One status per instance, in the batch's shape.
    pub status: ArrayD<Status>,
}

impl Failure {
    const NAMED: usize = 8;

    fn instances(&self, status: Status) -> String {
        let mut found = self.status.indexed_iter().filter(|(_, s)| **s == status);
        let named = found.by_ref().take(Self::NAMED).map(|(index, _)| match index.slice() {
            [only] => only.to_string(),
            several => Tuple(several).to_string(),
        });
        let named = named.collect::<Vec<_>>();
        match (named.len(), found.count()) {
            (1, _) => format!("Instance {} is", named[0]),
            (_, 0) => format!("Instances {} are", named.join(", ")),
            (_, more) => format!("Instances {} and {more} more are", named.join(", ")),
        }
    }
}

impl fmt::Display for Failure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if let (0, Some(status)) = (self.status.ndim(), self.status.first()) {
            return write!(f, "The problem is {}.", status.cause_and_remedy());
        }
        let failed = self.status.iter().filter(|s| **s != Status::Solved).count();
        writeln!(f, "{failed} of {} instances failed.", self.status.len())?;
        for status in Status::FAILURES.into_iter().filter(|s| self.status.iter().any(|t| t == s)) {
            writeln!(f, "{} {}.", self.instances(status), status.cause_and_remedy())?;
        }
        write!(f, "To keep the others, set on_failure to 'nan' or 'zero' and read the statuses.")
    }
}

impl std::error::Error for Failure {}

#[cfg(test)]
mod tests {
    use ndarray::{arr0, array};

    use super::Status::*;
    use super::*;

    #[test]
    fn a_failure_names_instances_by_cause() {
        let text =
            Failure { status: array![[Solved, Invalid], [Infeasible, Invalid]].into_dyn() }.to_string();
        assert!(text.starts_with("3 of 4 instances failed."), "{text}");
        assert!(text.contains("Instance (1, 0) is infeasible"), "{text}");
        assert!(text.contains("Instances (0, 1), (1, 1) are invalid"), "{text}");
    }

    #[test]
    fn long_lists_are_cut_and_a_lone_problem_has_no_index() {
        let many = Failure { status: ArrayD::from_elem(vec![20], Unbounded) }.to_string();
        assert!(many.contains("6, 7 and 12 more are unbounded"), "{many}");
        let lone = Failure { status: arr0(Infeasible).into_dyn() }.to_string();
        assert!(lone.starts_with("The problem is infeasible"), "{lone}");
    }
}
