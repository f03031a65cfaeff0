use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;

use super::*;
use crate::kkt::{inner, largest};

fn each_cone() -> Vec<Cones> {
    let none = Cones::default;
    let mut all = vec![Cones { zero: 2, nonnegative: 3, ..none() }, Cones { exponential: 1, ..none() }];
    all.extend([1, 2, 5].map(|len| Cones { second_order: vec![len], ..none() }));
    all.extend([1, 2, 4].map(|order| Cones { psd: vec![order], ..none() }));
    all.extend([0.02, 0.3, 0.5, 0.9].map(|exponent| Cones { power: vec![exponent], ..none() }));
    all
}

fn split(cones: &Cones, v: &[f64]) -> Projection {
    let mut projection = Projection::default();
    // The guess is arbitrary, and often zero or far off.
    projection.project(cones, v, &v.iter().rev().copied().collect::<Vec<_>>());
    projection
}

fn jacobian_times(cones: &Cones, projection: &mut Projection, direction: &[f64]) -> Vec<f64> {
    let mut out = direction.to_vec();
    projection.apply_jacobian(cones, &mut out);
    out
}

fn assert_jacobian(cones: &Cones, v: &[f64]) {
    const STEP: f64 = 1e-7;
    let mut projection = split(cones, v);
    for k in 0..v.len() {
        let unit: Vec<_> = (0..v.len()).map(|i| f64::from(i == k)).collect();
        let [up, down] = [STEP, -STEP].map(|step| {
            let mut moved = v.to_vec();
            moved[k] += step;
            split(cones, &moved).dual
        });
        for (i, exact) in jacobian_times(cones, &mut projection, &unit).into_iter().enumerate() {
            let estimate = (up[i] - down[i]) / (2.0 * STEP);
            assert!((exact - estimate).abs() < 1e-6, "{cones:?} at {v:?}: {exact} against {estimate}");
        }
    }
}

/// Whether a point within `room` of `s` is in the cone, or in its dual, by the definitions.
fn is_near(kind: Kind, s: &[f64], dual: bool, room: f64) -> bool {
    match kind {
        Kind::Zero => dual || largest(s) == 0.0,
        Kind::Nonnegative => s.iter().all(|entry| *entry >= 0.0),
        Kind::SecondOrder => inner(&s[1..], &s[1..]).sqrt() <= s[0] + room,
        Kind::Psd(order) => {
            let entry = |i: usize, j: usize| s[crate::cones::triangle(i.max(j)) + i.min(j)];
            let scaled = |i, j| if i == j { entry(i, j) + room } else { entry(i, j) / 2f64.sqrt() };
            faer::Mat::from_fn(order, order, scaled).llt(faer::Side::Lower).is_ok()
        }
        Kind::Exponential => {
            let [x, y, z] = if dual { [s[0] - s[1], -s[0], s[2]] } else { [s[0], s[1], s[2]] };
            y >= 0.0 && x - 100.0 * room <= (y + room) * ((z + room) / (y + room)).ln()
        }
        Kind::Power(a) => {
            let [x, y] = if dual { [s[0] / a, s[1] / (1.0 - a)] } else { [s[0], s[1]] };
            (x + room).powf(a) * (y + room).powf(1.0 - a) >= s[2].abs() - room
        }
    }
}

#[test]
fn the_parts_are_in_their_cones_and_orthogonal_at_every_scale() {
    let mut rng = ChaCha8Rng::seed_from_u64(0);
    for (cones, spread) in each_cone().iter().flat_map(|cones| [0.1, 3.0, 20.0, 60.0].map(|s| (cones, s))) {
        for _ in 0..2000 {
            let mut entry = || {
                let sign = [-1.0, -1.0, 0.0, 1.0, 1.0][rng.random_range(0..5)];
                sign * rng.random::<f64>() * 10f64.powf(rng.random_range(-spread..spread))
            };
            let v: Vec<_> = (0..cones.rows()).map(|_| entry()).collect();
            let (Projection { slack, dual, weights, frames, .. }, size) = (split(cones, &v), largest(&v));
            let room = 1e-13 * size + 1e-150;
            let context = || format!("{cones:?} at {v:?}: {slack:?}, {dual:?}, {weights:?}");
            assert!((0..v.len()).all(|i| (dual[i] - slack[i] - v[i]).abs() <= room), "{}", context());
            assert!(inner(&slack, &dual).abs() <= room * size, "{}", context());
            assert!(weights.iter().all(|w| (0.0..=1.0).contains(w)), "{}", context());
            assert!(frames.iter().all(|entry| entry.is_finite()), "{}", context());
            for block in cones.blocks() {
                assert!(is_near(block.kind, &slack[block.rows.clone()], false, room), "{}", context());
                assert!(is_near(block.kind, &dual[block.rows], true, room), "{}", context());
            }
        }
    }
}

#[test]
fn jacobians_match_finite_differences() {
    let mut rng = ChaCha8Rng::seed_from_u64(1);
    for cones in each_cone() {
        for _ in 0..300 {
            let v: Vec<_> = (0..cones.rows()).map(|_| rng.random_range(-1.0..1.0)).collect();
            assert_jacobian(&cones, &v);
        }
    }
}

#[test]
fn repeated_eigenvalues_and_flat_faces_are_smooth() {
    let none = Cones::default;
    // `2 I - ones`, whose eigenvalues are 2, 2, 2 and -2.
    let off = -(2f64.sqrt());
    assert_jacobian(&Cones { psd: vec![4], ..none() }, &[1.0, off, 1.0, off, off, 1.0, off, off, off, 1.0]);
    assert_jacobian(&Cones { psd: vec![2], ..none() }, &[1.0, 0.0, 1.0]);
    for exponent in [0.1, 0.5, 0.9] {
        assert_jacobian(&Cones { power: vec![exponent], ..none() }, &[-1.0, 0.7, 0.0]);
    }
    for v in [[-1e-3, 1.0, -1.0], [1.0, -1e-3, 1.0], [0.0, -1.0, 0.0]] {
        assert_jacobian(&Cones { exponential: 1, ..none() }, &v);
    }
}
