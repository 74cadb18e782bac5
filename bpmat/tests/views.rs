//! Lazy views, nested at random, against a dense array.

use bpmat::bpcells::{Directory, WriteOptions};
use bpmat::dataset::{Dataset, StoredDataset};
use bpmat::{Axis, DType, Job, Matrix, Names, Order, Selection};
use ndarray::{Array2, concatenate};
use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};

#[derive(Clone, Debug)]
enum Step {
    Transpose,
    Reorder,
    Store,
    /// Stores it in the compact layout, perhaps with a gene index.
    Compact(bool),
    Cast,
    /// Positions, taken modulo the length of the axis.
    Pick(Axis, Vec<usize>, bool),
    /// Drops this many from the start of the axis.
    Skip(Axis, usize),
    /// Stacks with a copy in the other order.
    Stack(Axis),
}

fn steps() -> impl Strategy<Value = Step> {
    let axis = || prop_oneof![Just(Axis::Row), Just(Axis::Col)];
    let positions = prop::collection::vec(0..1000usize, 0..200);
    prop_oneof![
        Just(Step::Transpose),
        Just(Step::Reorder),
        Just(Step::Store),
        any::<bool>().prop_map(Step::Compact),
        Just(Step::Cast),
        (axis(), positions, any::<bool>()).prop_map(|(a, p, sorted)| Step::Pick(a, p, sorted)),
        (axis(), 0..40usize).prop_map(|(axis, count)| Step::Skip(axis, count)),
        axis().prop_map(Step::Stack),
    ]
}

fn select(matrix: &Matrix, axis: Axis, selection: Selection) -> Matrix {
    match axis {
        Axis::Row => matrix.select(selection, ..),
        Axis::Col => matrix.select(.., selection),
    }
    .unwrap()
}

proptest! {
    #![proptest_config(Config {
        cases: 200,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..Config::default()
    })]

    #[test]
    fn chains_of_views_agree_with_a_dense_array(
        (rows, cols) in (0..60usize, 0..400usize),
        sparsity in 1..20usize,
        steps in prop::collection::vec(steps(), 0..7),
        threads in 1..4usize,
    ) {
        let (dir, job) = (tempfile::tempdir().unwrap(), Job::new().with_threads(threads));
        let job = job.with_memory(100_000);
        let mut model = Array2::from_shape_fn((rows, cols), |(row, col)| {
            let hash = (row * 7919 + col * col * 31 + row * col) % 1009;
            if hash % sparsity == 0 { hash as u16 } else { 0 }
        });
        let mut matrix = Matrix::try_from(model.clone()).unwrap();
        for (i, step) in steps.into_iter().enumerate() {
            let along = |axis| ndarray::Axis(axis as usize);
            let mut pick = |axis, positions: Vec<usize>| {
                model = model.select(along(axis), &positions);
                select(&matrix, axis, positions.into_iter().collect())
            };
            matrix = match step {
                Step::Pick(axis, positions, sorted) => {
                    let len = matrix.shape()[axis as usize];
                    let mut positions: Vec<_> =
                        positions.iter().filter_map(|p| p.checked_rem(len)).collect();
                    if sorted {
                        positions.sort_unstable();
                        positions.dedup();
                    }
                    pick(axis, positions)
                }
                Step::Skip(axis, count) => pick(axis, (count..matrix.shape()[axis as usize]).collect()),
                Step::Transpose => {
                    model = model.reversed_axes();
                    matrix.t()
                }
                Step::Reorder => matrix.with_order(matrix.order().flipped()),
                Step::Cast => matrix.cast(DType::I64),
                Step::Store => {
                    let path = dir.path().join(i.to_string());
                    let stored = Directory::write(&matrix, path, WriteOptions::default(), &job);
                    stored.unwrap().matrix().clone()
                }
                Step::Compact(is_indexed) => {
                    let (data, path) = (Dataset::from_matrix(matrix).unwrap(), dir.path().join(i.to_string()));
                    let mut stored = StoredDataset::create(&data, path, false, &job).unwrap();
                    if is_indexed {
                        stored.build_gene_index(None, &job).unwrap();
                    }
                    stored.x().unwrap().clone()
                }
                Step::Stack(axis) => {
                    model = concatenate(along(axis), &[model.view(), model.view()]).unwrap();
                    let copy = matrix.with_order(matrix.order().flipped());
                    Matrix::stack(&[matrix, copy], axis).unwrap()
                }
            };
        }
        prop_assert_eq!(&matrix.to_ndarray::<u16>(&job).unwrap(), &model);
        let sparse = matrix.to_sprs::<u16>(&job).unwrap();
        prop_assert_eq!(sparse.nnz(), model.iter().filter(|&&value| value != 0).count());
        prop_assert_eq!(&Matrix::try_from(sparse).unwrap().to_ndarray::<u16>(&job).unwrap(), &model);
    }
}

#[test]
fn a_stack_can_pass_two_to_the_32_entries() {
    let (dir, job) = (tempfile::tempdir().unwrap(), Job::new());
    let part = Array2::from_shape_fn((1 << 10, 1 << 10), |(row, col)| (1 + row + col) as u32);
    let matrix = Matrix::try_from(part.clone()).unwrap();
    let stored = Directory::write(&matrix, dir.path().join("m"), WriteOptions::default(), &job);
    let stack = Matrix::vstack(&vec![stored.unwrap().matrix().clone(); 5000]).unwrap();
    let last = stack.select([-1], ..).unwrap().to_ndarray::<u32>(&job).unwrap();
    assert_eq!(last.row(0), part.row(1023));
}

#[test]
fn names_are_found_on_an_axis_too_long_to_index() {
    let len = (1 << 21) + 1;
    let names: Names = (0..len).map(|i| (i % (len - 1)).to_string()).collect();
    let values: Vec<u32> = (0..len as u32).collect();
    let row = Matrix::from_dense([1, len], Order::RowMajor, values.into()).unwrap();
    let row = row.with_names(Axis::Col, names).unwrap();
    let by_name = |name: &str| row.select(.., Selection::Names(vec![name.into()]));
    assert_eq!(by_name("2000000").unwrap().read::<u32>(&Job::new()).unwrap().values, [2_000_000]);
    assert!(by_name("0").unwrap_err().to_string().contains("ambiguous"));
}
