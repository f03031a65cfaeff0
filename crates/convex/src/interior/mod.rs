//! The interior-point method: a QP or a cone program, dense or sparse, to a checked answer or a certificate.
//!
//! There is one loop, `Follower::follow`. `path` takes its steps, and knows a problem only as a `Form` and
//! its constraints only as a `Cone`. `qp` and `conic` each supply a form, and say when a point ends the search.

mod cones;
mod conic;
mod damping;
mod form;
mod newton;
mod path;
mod qp;
mod schedule;
#[cfg(test)]
mod tests;

use karush_core::Result;

pub use conic::{ConeAnalysis, ConeInterior};
use form::Form;
use path::{Path, Progress, Route};
pub use qp::InteriorPoint;
use schedule::{Due, Schedule};

/// The most steps on each route, unless the settings name a limit for all the work together.
const MAX_STEPS: u32 = 250;

/// A workspace that follows central paths.
trait Follower: Sized {
    type Form: Form;

    /// Its path, its problem, and the steps that it has spent on that.
    fn parts(&mut self) -> (&mut Path, &mut Self::Form, &mut u32);

    /// Steps along `route` until `is_done` accepts a point, progress ends, or `last` steps are spent.
    fn follow(
        &mut self,
        route: Route,
        mut schedule: Schedule,
        last: u32,
        mut is_done: impl FnMut(&mut Self, Progress, Due) -> Result<bool>,
    ) -> Result<()> {
        let (path, form, _) = self.parts();
        path.begin(form, route)?;
        loop {
            let (path, form, spent) = self.parts();
            let progress = path.measure(form);
            let due = schedule.next(progress, *spent >= last);
            let done = is_done(self, progress, due)?;
            let (path, form, spent) = self.parts();
            if done || due.end || *spent >= last {
                return Ok(());
            }
            path.advance(form)?;
            *spent += 1;
        }
    }
}
