//! The codec, and slices through the Rust API: `cargo bench -p bpmat-benches`.

use std::hint::black_box;

use bpmat::bpcells::{Directory, WriteOptions};
use bpmat::codec::bp128::{self, BLOCK, Block, MAX_BYTES, Transform};
use bpmat::dataset::{Dataset, StoredDataset};
use bpmat::{Job, Matrix, Order, Selection};
use criterion::{Criterion, Throughput, criterion_group, criterion_main};

const CELLS: usize = 10_000;
const GENES: usize = 30_000;
const PER_CELL: usize = 2_000;

fn indices(rng: &mut fastrand::Rng) -> impl Iterator<Item = u32> {
    let gap = (GENES / PER_CELL) as u32;
    (0..PER_CELL as u32).map(move |i| i * gap + rng.u32(..gap))
}

fn count(rng: &mut fastrand::Rng) -> u32 {
    (1.0 / (rng.f32() + 0.005)).ceil() as u32
}

fn codec(criterion: &mut Criterion) {
    let mut rng = fastrand::Rng::with_seed(0);
    let counts: Block = std::array::from_fn(|_| count(&mut rng));
    let sorted: Block = indices(&mut rng).take(BLOCK).collect::<Vec<_>>().try_into().unwrap();
    let mut group = criterion.benchmark_group("bp128");
    group.throughput(Throughput::Elements(BLOCK as u64));
    for (block, transform) in [(counts, Transform::MinusOne), (sorted, Transform::ZigzagDelta)] {
        let (mut packed, mut out) = ([0; MAX_BYTES], [0; BLOCK]);
        let len = bp128::pack(&block, transform, &mut packed);
        bp128::unpack(&packed[..len], transform, block[0], &mut out);
        assert_eq!(out, block);
        group.bench_function(format!("pack {transform:?}"), |bench| {
            bench.iter(|| bp128::pack(black_box(&block), transform, black_box(&mut packed)));
        });
        group.bench_function(format!("unpack {transform:?}"), |bench| {
            bench.iter(|| {
                bp128::unpack(black_box(&packed[..len]), transform, 0, black_box(&mut out))
            });
        });
    }
}

fn slices(criterion: &mut Criterion) {
    let mut rng = fastrand::Rng::with_seed(0);
    let offsets: Vec<u64> = (0..=CELLS).map(|cell| (cell * PER_CELL) as u64).collect();
    let genes: Vec<u32> = (0..CELLS).flat_map(|_| indices(&mut rng).collect::<Vec<_>>()).collect();
    let counts: Vec<u32> = genes.iter().map(|_| count(&mut rng)).collect();
    let (offsets, genes, counts) = (offsets.into(), genes.into(), counts.into());
    let plain =
        Matrix::from_compressed([CELLS, GENES], Order::RowMajor, offsets, genes, counts).unwrap();
    let (dir, job) = (tempfile::tempdir().unwrap(), Job::new());
    let stored =
        Directory::write(&plain, dir.path().join("m"), WriteOptions::default(), &job).unwrap();

    let data = Dataset::from_matrix(plain.clone()).unwrap();
    let mut dataset = StoredDataset::create(&data, dir.path().join("d"), false, &job).unwrap();
    dataset.build_gene_index(None, &job).unwrap();

    let mut random = |count, len| (0..count).map(|_| rng.usize(..len)).collect::<Selection>();
    let cases = [
        ("1 cell", random(1, CELLS), (..).into()),
        ("1024 cells", random(1024, CELLS), (..).into()),
        ("10 genes", (..).into(), random(10, GENES)),
    ];
    for (name, rows, cols) in cases {
        let read = |matrix: &Matrix| matrix.select(rows.clone(), cols.clone())?.read::<u32>(&job);
        for (layout, matrix) in [("bpcells", stored.matrix()), ("compact", dataset.x().unwrap())] {
            assert_eq!(read(matrix).unwrap(), read(&plain).unwrap());
            criterion
                .bench_function(&format!("{layout}, {name}"), |bench| bench.iter(|| read(matrix)));
        }
    }
}

criterion_group!(benches, codec, slices);
criterion_main!(benches);
