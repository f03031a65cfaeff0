//! Times one batch of QPs for `benchmarks/sweep.py`: `cargo bench --bench qp -- INPUTS RESULTS LETTERS`.
//!
//! The files are safetensors. `LETTERS` names the inputs that need a gradient, and the median seconds are printed.

use std::collections::HashMap;
use std::time::{Duration, Instant};

use karush::ndarray::ArrayD;
use karush::{Cotangent, Qp};
use safetensors::tensor::TensorView;
use safetensors::{Dtype, SafeTensors};

type Result<T> = std::result::Result<T, Box<dyn std::error::Error>>;
type Arrays = HashMap<String, ArrayD<f64>>;

const INPUTS: [&str; 9] = ["Q", "q", "G", "h", "A", "b", "lb", "ub", "soft"];
const BUDGET: Duration = Duration::from_millis(250);

fn main() -> Result<()> {
    let arguments = std::env::args().skip(1).collect::<Vec<_>>();
    let [source, target, letters, ..] = &arguments[..] else { return Ok(()) };
    let arrays = read(source)?;
    let qp = Qp::new(&arrays["q"])
        .quadratic(&arrays["Q"])
        .inequalities(&arrays["G"], &arrays["h"])
        .equalities(&arrays["A"], &arrays["b"]);
    let cotangent = Cotangent { x: Some(arrays["weights"].view()), ..Default::default() };
    let wanted = INPUTS.map(|name| letters.contains(name));
    let run = || -> karush::Result<Vec<(&str, ArrayD<f64>)>> {
        let solution = qp.solve()?;
        if letters.is_empty() {
            return Ok(vec![("x", solution.solution.x)]);
        }
        let gradients = <[_; 9]>::from(qp.vjp_for(&solution.point(), &cotangent, wanted.into())?);
        Ok(INPUTS.into_iter().zip(gradients).filter_map(|(name, gradient)| Some((name, gradient?))).collect())
    };
    write(target, &run()?)?;
    let (began, mut times) = (Instant::now(), Vec::new());
    while times.len() < 3 || began.elapsed() < BUDGET {
        let start = Instant::now();
        run()?;
        times.push(start.elapsed());
    }
    times.sort();
    println!("{:e}", times[times.len() / 2].as_secs_f64());
    Ok(())
}

fn read(path: &str) -> Result<Arrays> {
    let bytes = std::fs::read(path)?;
    let array = |(name, tensor): (String, TensorView<'_>)| {
        let entries = tensor.data().as_chunks().0.iter().copied().map(f64::from_le_bytes);
        Ok((name, ArrayD::from_shape_vec(tensor.shape(), entries.collect())?))
    };
    SafeTensors::deserialize(&bytes)?.tensors().into_iter().map(array).collect()
}

fn write(path: &str, arrays: &[(&str, ArrayD<f64>)]) -> Result<()> {
    let bytes = arrays.iter().map(|(_, array)| array.iter().flat_map(|entry| entry.to_le_bytes()).collect());
    let bytes: Vec<Vec<u8>> = bytes.collect();
    let mut tensors = Vec::new();
    for ((name, array), bytes) in arrays.iter().zip(&bytes) {
        tensors.push((*name, TensorView::new(Dtype::F64, array.shape().to_vec(), bytes)?));
    }
    Ok(safetensors::serialize_to_file(tensors, None, path.as_ref())?)
}
