//! Python bindings. They convert arrays and errors, and decide nothing.

mod arrays;
mod call;
mod cone;
mod convert;
mod crew;
mod discrete;
mod family;
mod learn;
mod openmp;
mod outputs;
mod parameters;
mod qp;
mod read;
mod real;
mod satnet;

use pyo3::prelude::*;

/// Results are allocated and freed at every training step. The system allocator hands large blocks back
/// to the kernel each time, and faulting them in again can cost more than the solve.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

/// Bounds the threads that a call uses, the caller's own included.
#[pyfunction]
fn set_num_threads(py: Python<'_>, threads: usize) -> PyResult<()> {
    call::released(py, || karush::set_num_threads(threads))
}

/// The bound on threads: the last one set, else `OMP_NUM_THREADS`, else this process's share of the cores.
#[pyfunction]
fn get_num_threads() -> usize {
    karush::num_threads()
}

/// Says that this is one of several processes, which divide the cores among them.
#[pyfunction]
fn share_cores(processes: std::num::NonZeroUsize) {
    karush::threads::share_cores(processes);
}

#[pymodule]
fn _native(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add("__version__", env!("CARGO_PKG_VERSION"))?;
    module.add("MAX_GRAPH_ENTRIES", karush::expr::MAX_GRAPH_ENTRIES)?;
    module.add("MAX_AXES", real::MAX_AXES)?;
    module.add("METHODS", outputs::METHODS)?;
    module.add_class::<family::Family>()?;
    module.add_class::<learn::Solver>()?;
    module.add_class::<crew::Worker>()?;
    module.add_function(wrap_pyfunction!(learn::raise_unsolved, module)?)?;
    module.add_function(wrap_pyfunction!(set_num_threads, module)?)?;
    module.add_function(wrap_pyfunction!(get_num_threads, module)?)?;
    module.add_function(wrap_pyfunction!(share_cores, module)?)?;
    discrete::register(module)?;
    arrays::register(module)?;
    openmp::register(module)?;
    parameters::register(module)?;
    cone::register(module)?;
    qp::register(module)?;
    read::register(module)?;
    satnet::register(module)?;
    Ok(())
}
