//! Left-looking `L D L'` over supernodes: runs of columns that share a pattern (Ng and Peyton).

use std::ops::Range;

use faer::sparse::linalg::cholesky::supernodal::SymbolicSupernodalCholesky;
use faer::{Accum, MatMut, MatRef};
use karush_core::dense::vectorized;
use karush_core::{Result, interrupt};

use super::analysis::Compressed;
use super::panel::{Panel, Pivots, WIDE, backward, blocks, forward, subtract_product};
use super::sparse::Ordered;
use super::{accumulate, refill};

type Nodes = SymbolicSupernodalCholesky<u32>;

/// The end of a list.
const NONE: usize = usize::MAX;
/// An update with fewer operations than this is not worth a matrix product.
const SMALL: usize = 1024;
/// One with more than this is worth a check for an interrupt.
const LARGE: usize = 1 << 16;
/// A matrix product does this many multiply-adds in the time that one entry of an update is scattered.
const SCATTER: usize = 16;

/// Where one supernode lies.
struct Node<'a> {
    columns: Range<usize>,
    /// Its rows below its own columns.
    below: &'a [u32],
    entries: Range<usize>,
}

impl<'a> Node<'a> {
    #[inline(always)]
    fn new(nodes: &'a Nodes, s: usize) -> Self {
        let span = |starts: &[u32]| starts[s] as usize..starts[s + 1] as usize;
        Self {
            columns: nodes.supernode_begin()[s] as usize..nodes.supernode_end()[s] as usize,
            below: &nodes.row_idx()[span(nodes.col_ptr_for_row_idx())],
            entries: span(nodes.col_ptr_for_val()),
        }
    }

    #[inline(always)]
    fn height(&self) -> usize {
        self.columns.len() + self.below.len()
    }
}

/// The values of a supernodal factorization.
#[derive(Debug, Default)]
pub struct Supernodes {
    entries: Vec<f64>,
    pub pivots: Pivots,
    front: Front,
    ordered: Vec<f64>,
    local: Vec<f64>,
}

/// The state of a factorization in progress.
#[derive(Debug, Default)]
struct Front {
    /// The supernode of each column.
    owners: Vec<usize>,
    /// Each row's place in the supernode being factored.
    places: Vec<u32>,
    /// For each supernode, the first of a list of those that must update it next.
    heads: Vec<usize>,
    links: Vec<usize>,
    /// How many of a supernode's rows below have been used in updates.
    used: Vec<usize>,
    targets: Vec<u32>,
    masses: Vec<f64>,
    update_masses: Vec<f64>,
    update: Vec<f64>,
    /// Columns of earlier supernodes, spread over the rows of the one being factored, and their pivots.
    gathered: Vec<f64>,
    gathered_pivots: Vec<f64>,
    scratch: Vec<f64>,
}

impl Supernodes {
    /// Returns whether no pivot was replaced.
    pub fn factor(&mut self, nodes: &Nodes, lower: &Compressed, matrix: &Ordered) -> Result<bool> {
        let Self { entries, pivots, front, .. } = self;
        front.reset(nodes);
        pivots.reset(&matrix.signs);
        entries.resize(nodes.len_val(), 0.0);
        for s in 0..nodes.n_supernodes() {
            let node = Node::new(nodes, s);
            let (done, panel) = entries[..node.entries.end].split_at_mut(node.entries.start);
            front.assemble(&node, lower, matrix, panel);
            while front.heads[s] != NONE {
                let d = front.heads[s];
                front.heads[s] = front.links[d];
                let (source, used) = (Node::new(nodes, d), front.used[d]);
                let reached =
                    used + source.below[used..].partition_point(|&i| (i as usize) < node.columns.end);
                front.receive(&node, panel, &source, used..reached, done, &pivots.values)?;
                front.enlist(d, &source, reached);
            }
            front.flush(&node, panel)?;
            let (height, first, Front { masses, scratch, .. }) =
                (node.height(), node.columns.start, &mut *front);
            Panel { entries: panel, height, first, masses, pivots, scratch }.factor()?;
            front.enlist(s, &node, 0);
        }
        Ok(!pivots.repaired)
    }

    pub fn solve(&mut self, nodes: &Nodes, order: &[u32], vector: &mut [f64]) {
        self.ordered.clear();
        self.ordered.extend(order.iter().map(|&j| vector[j as usize]));
        self.local.resize(order.len(), 0.0);
        vectorized(
            #[inline(always)]
            || {
                for s in 0..nodes.n_supernodes() {
                    self.sweep::<true>(Node::new(nodes, s));
                }
                for s in (0..nodes.n_supernodes()).rev() {
                    self.sweep::<false>(Node::new(nodes, s));
                }
            },
        );
        self.ordered.iter().zip(order).for_each(|(entry, &j)| vector[j as usize] = *entry);
    }

    /// One supernode's part of the forward or the backward substitution.
    #[inline(always)]
    fn sweep<const FORWARD: bool>(&mut self, node: Node<'_>) {
        if node.columns.len() == 1 {
            let (j, ordered) = (node.columns.start, &mut self.ordered[..]);
            let (column, value) = (node.below.iter().zip(&self.entries[node.entries][1..]), ordered[j]);
            if FORWARD {
                column.for_each(|(&i, entry)| ordered[i as usize] -= entry * value);
            } else {
                ordered[j] = value / self.pivots.values[j]
                    - column.map(|(&i, entry)| entry * ordered[i as usize]).sum::<f64>();
            }
            return;
        }
        let (local, width, ordered) =
            (&mut self.local[..node.height()], node.columns.len(), &mut self.ordered[..]);
        local[..width].copy_from_slice(&ordered[node.columns.clone()]);
        local[width..].iter_mut().zip(node.below).for_each(|(out, &i)| *out = ordered[i as usize]);
        if FORWARD {
            forward(&self.entries[node.entries], local);
            local[width..].iter().zip(node.below).for_each(|(new, &i)| ordered[i as usize] = *new);
        } else {
            backward(&self.entries[node.entries], &self.pivots.values[node.columns.clone()], local);
        }
        ordered[node.columns].copy_from_slice(&local[..width]);
    }
}

impl Front {
    fn reset(&mut self, nodes: &Nodes) {
        self.gathered.clear();
        self.gathered_pivots.clear();
        self.owners.clear();
        (0..nodes.n_supernodes()).for_each(|s| self.owners.resize(nodes.supernode_end()[s] as usize, s));
        self.places.resize(nodes.nrows(), 0);
        for list in [&mut self.heads, &mut self.links, &mut self.used] {
            refill(list, nodes.n_supernodes(), NONE);
        }
    }

    /// Copies the matrix's own entries into the supernode.
    fn assemble(&mut self, node: &Node<'_>, lower: &Compressed, matrix: &Ordered, panel: &mut [f64]) {
        let rows = node.columns.clone().chain(node.below.iter().map(|&i| i as usize));
        rows.zip(0..).for_each(|(i, place)| self.places[i] = place);
        panel.fill(0.0);
        self.masses.clear();
        for (j, column) in node.columns.clone().zip(panel.chunks_exact_mut(node.height())) {
            column[j - node.columns.start] = matrix.diagonal[j];
            self.masses.push(matrix.diagonal[j].abs());
            matrix.for_each_in(lower, j, |i, entry| column[self.places[i] as usize] = entry);
        }
    }

    /// Puts supernode `s` on the list of the one that owns its next unused row.
    fn enlist(&mut self, s: usize, node: &Node<'_>, used: usize) {
        self.used[s] = used;
        if let Some(&row) = node.below.get(used) {
            self.links[s] = std::mem::replace(&mut self.heads[self.owners[row as usize]], s);
        }
    }

    /// Subtracts what `source` contributes to the columns of `node`, which are its `rows` below.
    ///
    /// Narrow sources that fill much of the node are gathered, so that one product serves many.
    fn receive(
        &mut self,
        node: &Node<'_>,
        panel: &mut [f64],
        source: &Node<'_>,
        rows: Range<usize>,
        done: &[f64],
        pivots: &[f64],
    ) -> Result<()> {
        let (pivots, below) = (&pivots[source.columns.clone()], &source.below[rows.start..]);
        let scattering = below.len() * rows.len() * (SCATTER + pivots.len());
        let gathering = pivots.len() * (panel.len() + SCATTER * below.len());
        if gathering >= scattering || pivots.len() > WIDE {
            for rows in blocks(rows, WIDE) {
                self.compute_update(source, rows, done, pivots)?;
                self.apply_update(panel, node.height());
            }
            return Ok(());
        }
        for column in done[source.entries.clone()].chunks_exact(source.height()) {
            let start = self.gathered.len();
            self.gathered.resize(start + node.height(), 0.0);
            let (spread, entries) = (&mut self.gathered[start..], &column[pivots.len() + rows.start..]);
            below
                .iter()
                .zip(entries)
                .for_each(|(&i, entry)| spread[self.places[i as usize] as usize] = *entry);
        }
        self.gathered_pivots.extend_from_slice(pivots);
        if self.gathered_pivots.len() >= WIDE { self.flush(node, panel) } else { Ok(()) }
    }

    /// Subtracts what the gathered columns contribute.
    fn flush(&mut self, node: &Node<'_>, panel: &mut [f64]) -> Result<()> {
        let (height, count) = (node.height(), self.gathered_pivots.len());
        if count == 0 {
            return Ok(());
        }
        let gathered = MatRef::from_column_major_slice(&self.gathered, height, count);
        let mut out = MatMut::from_column_major_slice_mut(panel, height, node.columns.len());
        for block in blocks(0..node.columns.len(), WIDE) {
            let (out, l) =
                (out.as_mut().get_mut(block.start.., block.clone()), gathered.get(block.start.., ..));
            subtract_product(
                out,
                Accum::Add,
                l,
                &self.gathered_pivots,
                &mut self.masses[block],
                &mut self.scratch,
            );
        }
        self.gathered.clear();
        self.gathered_pivots.clear();
        if panel.len() * count > LARGE { interrupt::check() } else { Ok(()) }
    }

    /// What `source` adds to the columns that its `rows` name, and the places that it goes to.
    fn compute_update(
        &mut self,
        source: &Node<'_>,
        rows: Range<usize>,
        done: &[f64],
        pivots: &[f64],
    ) -> Result<()> {
        self.targets.clear();
        self.targets.extend(source.below[rows.start..].iter().map(|&i| self.places[i as usize]));
        let (height, top, entries) =
            (self.targets.len(), pivots.len() + rows.start, &done[source.entries.clone()]);
        refill(&mut self.update_masses, rows.len(), 0.0);
        if self.update.len() < height * rows.len() {
            self.update.resize(height * rows.len(), 0.0);
        }
        let update = &mut self.update[..height * rows.len()];
        let work = update.len() * pivots.len();
        if work >= SMALL {
            let l =
                MatRef::from_column_major_slice(entries, source.height(), pivots.len()).subrows(top, height);
            let out = MatMut::from_column_major_slice_mut(update, height, rows.len());
            subtract_product(out, Accum::Replace, l, pivots, &mut self.update_masses, &mut self.scratch);
            return if work > LARGE { interrupt::check() } else { Ok(()) };
        }
        update.fill(0.0);
        vectorized(
            #[inline(always)]
            || {
                for (column, pivot) in entries.chunks_exact(source.height()).zip(pivots) {
                    for (j, mass) in self.update_masses.iter_mut().enumerate() {
                        let weight = column[top + j] * pivot;
                        *mass += (weight * column[top + j]).abs();
                        accumulate(&mut update[j * height..][j..height], -weight, &column[top + j..]);
                    }
                }
            },
        );
        Ok(())
    }

    fn apply_update(&mut self, panel: &mut [f64], height: usize) {
        let columns = self.update.chunks_exact(self.targets.len()).zip(&self.update_masses);
        for (j, (update, mass)) in columns.enumerate() {
            let target = self.targets[j] as usize;
            let column = &mut panel[target * height..][..height];
            self.targets[j..].iter().zip(&update[j..]).for_each(|(&i, entry)| column[i as usize] += entry);
            self.masses[target] += mass;
        }
    }
}
