//! The model file: safetensors, with the family inside. `docs/model-format.md` is its specification.
//!
//! Every release must read all that earlier ones wrote. So a change adds names, or raises [`FORMAT_VERSION`]
//! and keeps the old reading; it never gives an existing name a new meaning.

use std::collections::HashMap;
use std::fs::File;
use std::io::Read;
use std::path::Path;

use karush_core::file::write_atomically;
use karush_core::{Error, Result, require};
use karush_expr::{Encoded, Family};
use safetensors::tensor::TensorView;
use safetensors::{Dtype, SafeTensors};

use crate::Solver;

/// The version that this release writes, and the newest that it reads.
pub const FORMAT_VERSION: u32 = 1;
/// The largest model file (2 GiB).
pub const MAX_FILE_BYTES: u64 = 1 << 31;

const FORMAT: &str = "karush-solver";
const NUMBERS: &str = "family.numbers";
const INDICES: &str = "family.indices";

type Metadata = HashMap<String, String>;

impl Solver {
    /// Writes the model file. It appears whole or not at all.
    pub fn save(&self, path: impl AsRef<Path>) -> Result<()> {
        write_atomically(path.as_ref(), &self.to_bytes()?)
    }

    /// Reads a model file. Nothing in it is trusted, and nothing in it is run.
    pub fn load(path: impl AsRef<Path>) -> Result<Self> {
        let path = path.as_ref();
        let unreadable = |source| Error::Io { path: path.into(), source };
        let file = File::open(path).map_err(unreadable)?;
        let len = file.metadata().map_err(unreadable)?.len();
        require!(
            len <= MAX_FILE_BYTES,
            "{}: {len} bytes are past the limit of {MAX_FILE_BYTES}",
            path.display()
        );
        let mut bytes = Vec::new();
        file.take(MAX_FILE_BYTES).read_to_end(&mut bytes).map_err(unreadable)?;
        Self::from_bytes(&bytes).map_err(|error| Error::Input(format!("{}: {error}", path.display())))
    }

    /// The content of the model file.
    pub fn to_bytes(&self) -> Result<Vec<u8>> {
        let Encoded { text, numbers, indices } = self.family.encode();
        let mut tensors = vec![
            (NUMBERS.to_owned(), Dtype::F64, vec![numbers.len()], bytes_of(&numbers, f64::to_le_bytes)),
            (INDICES.to_owned(), Dtype::U32, vec![indices.len()], bytes_of(&indices, u32::to_le_bytes)),
        ];
        let mut weights = &self.weights[..];
        for (name, shape) in self.method.network().tensors() {
            let entries = weights.split_off(..shape.iter().product()).expect("the tensors fill the weights");
            tensors.push((
                weight_name(name),
                Dtype::F32,
                shape.to_vec(),
                bytes_of(entries, f32::to_le_bytes),
            ));
        }
        let views = tensors.iter().map(|(name, dtype, shape, bytes)| {
            (name.as_str(), TensorView::new(*dtype, shape.clone(), bytes).expect("the bytes fill the shape"))
        });
        let views: Vec<_> = views.collect();
        let mut metadata = Metadata::from([
            ("format".into(), FORMAT.into()),
            ("format_version".into(), FORMAT_VERSION.to_string()),
            ("family".into(), text),
            ("method".into(), serde_json::json!(self.method).to_string()),
            ("training".into(), serde_json::json!(self.training).to_string()),
        ]);
        metadata.insert("checksum".into(), checksum(&metadata, &views));
        safetensors::serialize(views, Some(metadata))
            .map_err(|error| Error::Input(format!("the model is too large to save: {error}")))
    }

    /// The solver in the content of a model file.
    pub fn from_bytes(bytes: &[u8]) -> Result<Self> {
        let broken = |error| Error::Input(format!("not a whole safetensors file ({error})"));
        let (_, header) = SafeTensors::read_metadata(bytes).map_err(broken)?;
        let tensors = SafeTensors::deserialize(bytes).map_err(broken)?;
        let metadata = header.metadata().clone().unwrap_or_default();
        check_format(&metadata)?;
        require!(
            field(&metadata, "checksum")? == checksum(&metadata, &tensors.iter().collect::<Vec<_>>()),
            "the model is damaged: its checksum does not match"
        );
        let family = Family::decode(Encoded {
            text: field(&metadata, "family")?.into(),
            numbers: entries(&tensors, NUMBERS, Dtype::F64, None, f64::from_le_bytes)?,
            indices: entries(&tensors, INDICES, Dtype::U32, None, u32::from_le_bytes)?,
        })?;
        let (method, training): (crate::Method, _) =
            (json(&metadata, "method")?, json(&metadata, "training")?);
        method.network().check(&family)?;
        let mut weights = Vec::new();
        for (name, shape) in method.network().tensors() {
            weights.extend(entries(
                &tensors,
                &weight_name(name),
                Dtype::F32,
                Some(shape),
                f32::from_le_bytes,
            )?);
        }
        require!(weights.iter().all(|weight| weight.is_finite()), "the model's weights are not finite");
        Ok(Self { family, method, training, weights })
    }
}

fn check_format(metadata: &Metadata) -> Result<()> {
    require!(metadata.get("format").is_some_and(|format| format == FORMAT), "not a Karush model");
    let version = field(metadata, "format_version")?;
    require!(
        version.parse().is_ok_and(|version| (1..=FORMAT_VERSION).contains(&version)),
        "the model has format version {version:?}, and this release reads up to {FORMAT_VERSION}: \
         upgrade Karush"
    );
    Ok(())
}

/// CRC-32 of the three JSON texts, then of every tensor's bytes in the order of their names.
fn checksum(metadata: &Metadata, tensors: &[(&str, TensorView)]) -> String {
    let mut tensors: Vec<_> = tensors.iter().collect();
    tensors.sort_by_key(|(name, _)| *name);
    let texts = ["family", "method", "training"].into_iter().filter_map(|key| metadata.get(key));
    let mut hasher = crc32fast::Hasher::new();
    texts.for_each(|text| hasher.update(text.as_bytes()));
    tensors.iter().for_each(|(_, tensor)| hasher.update(tensor.data()));
    format!("{:08x}", hasher.finalize())
}

fn weight_name(name: &str) -> String {
    format!("network.{name}")
}

fn field<'m>(metadata: &'m Metadata, key: &str) -> Result<&'m str> {
    metadata.get(key).map(String::as_str).ok_or_else(|| Error::Input(format!("the model has no {key}")))
}

fn json<T: serde::de::DeserializeOwned>(metadata: &Metadata, key: &str) -> Result<T> {
    serde_json::from_str(field(metadata, key)?).map_err(|error| {
        Error::Input(format!("the model's {key} is malformed, or from a later release: {error}"))
    })
}

fn bytes_of<T: Copy, const N: usize>(entries: &[T], encode: fn(T) -> [u8; N]) -> Vec<u8> {
    entries.iter().copied().flat_map(encode).collect()
}

fn entries<T, const N: usize>(
    tensors: &SafeTensors,
    name: &str,
    dtype: Dtype,
    shape: Option<&[usize]>,
    decode: fn([u8; N]) -> T,
) -> Result<Vec<T>> {
    let tensor = tensors.tensor(name).map_err(|_| Error::Input(format!("the model has no tensor {name}")))?;
    require!(
        tensor.dtype() == dtype && shape.is_none_or(|shape| shape == tensor.shape()),
        "the model's tensor {name} has the wrong type or shape"
    );
    Ok(tensor.data().as_chunks().0.iter().copied().map(decode).collect())
}
