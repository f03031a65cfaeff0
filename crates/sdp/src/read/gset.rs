//! Edge lists as in the Gset collection: a line `vertices edges`, then lines `from to weight`.

use std::path::Path;

use karush_core::{Error, Result, require};

use super::{Parser, field, parse, quoted};
use crate::{Graph, MAX_TERMS};

impl Graph {
    /// Reads a Gset edge list, which may be gzipped. Its vertices are numbered from 1.
    pub fn read(path: impl AsRef<Path>) -> Result<Self> {
        parse(path.as_ref(), EdgeList::default())
    }
}

#[derive(Default)]
struct EdgeList {
    /// The graph and the edges that its header promises, once that is read.
    header: Option<(Graph, usize)>,
    edges: usize,
    /// Whether the first edge had a weight. All must be alike, or a cut-off line could pass for a whole one.
    weighted: Option<bool>,
}

impl Parser for EdgeList {
    type Output = Graph;

    fn line(&mut self, text: &str) -> Result<()> {
        if text.starts_with(['#', '%']) || text.split_whitespace().next() == Some("c") {
            return Ok(());
        }
        let fields = fields(text);
        let Some((graph, promised)) = &mut self.header else {
            self.header = match fields {
                [None, ..] => None,
                [Some(vertices), Some(edges), None, _] => Some(header(vertices, edges)?),
                _ => {
                    return Err(Error::Input(format!(
                        "expected the header `vertices edges`, not {}",
                        quoted(text)
                    )));
                }
            };
            return Ok(());
        };
        let (from, to, weight) = match fields {
            [None, ..] => return Ok(()),
            [Some(from), Some(to), weight, None] => (from, to, weight),
            _ => {
                return Err(Error::Input(format!("expected an edge `from to weight`, not {}", quoted(text))));
            }
        };
        require!(self.edges < *promised, "there are more edges than the {promised} that the header gives");
        require!(
            *self.weighted.get_or_insert(weight.is_some()) == weight.is_some(),
            "either every edge has a weight or none does; is the file truncated?"
        );
        let vertex = |text| {
            let (vertex, last): (usize, _) = (field(text, "a vertex")?, graph.vertices());
            require!(
                (1..=last).contains(&vertex),
                "vertex {vertex} is out of range: they are numbered from 1 to {last}"
            );
            Ok(vertex - 1)
        };
        self.edges += 1;
        graph.add_edge(vertex(from)?, vertex(to)?, weight.map_or(Ok(1.0), |text| field(text, "a weight"))?)
    }

    fn finish(self) -> Result<Graph> {
        let (graph, promised) =
            self.header.ok_or_else(|| Error::Input("the file has no header `vertices edges`".into()))?;
        require!(
            self.edges == promised,
            "the file is truncated: it ends after {} of {promised} edges",
            self.edges
        );
        Ok(graph)
    }
}

fn header(vertices: &str, edges: &str) -> Result<(Graph, usize)> {
    let (graph, edges) =
        (Graph::new(field(vertices, "the number of vertices")?)?, field(edges, "the number of edges")?);
    require!(edges <= MAX_TERMS, "{edges} edges are past the limit of {MAX_TERMS}");
    Ok((graph, edges))
}

/// The first fields of a line, which semicolons, commas or else spaces separate.
fn fields(text: &str) -> [Option<&str>; 4] {
    fn first<'a>(mut fields: impl Iterator<Item = &'a str>) -> [Option<&'a str>; 4] {
        std::array::from_fn(|_| fields.next())
    }
    match [';', ','].into_iter().find(|&separator| text.contains(separator)) {
        None => first(text.split_whitespace()),
        Some(separator) => match text.trim_end_matches([separator, ' ']) {
            "" => [None; 4],
            text => first(text.split(separator).map(str::trim)),
        },
    }
}
