//! Cleveland and Grosse's loess in one dimension, with the settings that scanpy and Seurat use.
//! Parabolas are fitted only at a few knots, and cubics join those.

use faer::linalg::solvers::SolveLstsq;
use faer::{Col, Mat};

/// A stretch between knots has up to this share of the points that a fit takes in.
const CELL: f64 = 0.2;

/// The smoothed `y` at each `x`, unless some neighbourhood has too few distinct points. `span` is
/// the share of the points in each.
pub(super) fn loess(x: &[f64], y: &[f64], span: f64) -> Option<Vec<f64>> {
    let mut sorted = x.to_vec();
    sorted.sort_unstable_by(f64::total_cmp);
    let (n, low, high) = (x.len() as f64, *sorted.first()?, *sorted.last()?);
    let margin = 0.005 * (high - low);
    let mut knots = vec![low - margin];
    split(&sorted, [low - margin, high + margin], (n * span * CELL) as usize, &mut knots);
    knots.push(high + margin);

    let near = ((n * span + 1e-5) as usize).min(x.len());
    let fits = knots.iter().map(|&knot| fit(x, y, knot, near)).collect::<Option<Vec<_>>>()?;
    let blend = |&x: &f64| {
        let i = knots.partition_point(|&knot| knot < x).clamp(1, knots.len() - 1);
        let ([a, a_slope], [b, b_slope], width) = (fits[i - 1], fits[i], knots[i] - knots[i - 1]);
        let t = (x - knots[i - 1]) / width;
        let u = 1.0 - t;
        u * u * ((1.0 + 2.0 * t) * a + t * width * a_slope)
            + t * t * ((1.0 + 2.0 * u) * b - u * width * b_slope)
    };
    Some(x.iter().map(blend).collect())
}

/// Adds knots between `ends`, in order, by halving `sorted` at the nearest place that parts no
/// ties.
fn split(sorted: &[f64], ends: [f64; 2], most: usize, knots: &mut Vec<f64>) {
    if sorted.len() <= most.max(1) {
        return;
    }
    let middle = (sorted.len() - 1) / 2;
    let outwards = (0..).flat_map(|offset| [middle + offset, middle.wrapping_sub(offset)]);
    let mut places = outwards.take_while(|&place| place < sorted.len() - 1);
    let last = places.find(|&place| sorted[place] != sorted[place + 1]).unwrap_or(middle);
    if !ends.contains(&sorted[last]) {
        let knot = sorted[last];
        split(&sorted[..=last], [ends[0], knot], most, knots);
        knots.push(knot);
        split(&sorted[last + 1..], [knot, ends[1]], most, knots);
    }
}

/// The height and the slope at `knot` of the parabola through its `near` nearest points.
fn fit(x: &[f64], y: &[f64], knot: f64, near: usize) -> Option<[f64; 2]> {
    let mut distances: Vec<_> = x.iter().map(|x| (x - knot).abs()).collect();
    let reach = *distances.select_nth_unstable_by(near.checked_sub(1)?, f64::total_cmp).1;
    let points =
        x.iter().zip(y).map(|(x, &y)| ((x - knot) / reach, y)).filter(|(t, _)| t.abs() < 1.0);
    // Each row has the square root of its weight.
    let points: Vec<_> = points.map(|(t, y)| (t, y, (1.0 - t.abs().powi(3)).powf(1.5))).collect();
    if points.len() < 3 {
        return None;
    }
    let design =
        Mat::from_fn(points.len(), 3, |i, power| points[i].2 * points[i].0.powi(power as i32));
    let (qr, targets) = (design.qr(), Col::from_fn(points.len(), |i| points[i].2 * points[i].1));
    // Ties can leave fewer than three distinct points.
    let is_sound = |j| qr.thin_R()[(j, j)].abs() > 1e-12 * design.col(j).norm_l2();
    (0..3).all(is_sound).then(|| qr.solve_lstsq(targets)).map(|terms| [terms[0], terms[1] / reach])
}
