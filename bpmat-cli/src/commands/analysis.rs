//! The commands that measure a dataset.

use bpmat::analysis::{
    self, GeneSet, Groups, LazyMatrix, PcaOptions, Pipeline, QcOptions, VariableOptions,
};
use bpmat::dataset::StoredDataset;
use bpmat::formats::{self, ReadOptions};
use bpmat::{Axis, Job, Result};

use crate::args::{Pca, Stats};
use crate::sheet::Sheet;

pub fn stats(args: Stats, job: Job) -> Result<String> {
    let job = args.resources.apply(job);
    let reading = ReadOptions { cells: args.cells, group: args.input.group.name, as_stored: false };
    let data = formats::open(&args.input.path, &reading, &job)?;
    let data = args.layer.map_or_else(|| Ok(data.clone()), |layer| data.using_layer(&layer))?;
    let data = if args.all_features { data } else { data.rna()? };
    let groups = args.by.as_ref().map(|by| Groups::of(data.series(&["obs", by])?)).transpose()?;

    let sets = args.sets.into_iter().map(|(name, start)| (name, GeneSet::Prefix(start))).collect();
    let top = if args.per == Some(Axis::Row) { QcOptions::default().top } else { Vec::new() };
    let [cells, genes] = LazyMatrix::of(&data, None)?.qc_metrics(&QcOptions { sets, top }, &job)?;
    let table = match args.per {
        Some(Axis::Row) => analysis::labelled("cell", &data.obs_names(), cells)?,
        Some(Axis::Col) => analysis::labelled("gene", &data.var_names(), genes)?,
        None => analysis::summarize(&cells, args.by.as_deref().zip(groups.as_ref())),
    };
    Ok(match Sheet(&table) {
        sheet if args.json => sheet.json(),
        sheet if args.tsv => sheet.tsv(),
        sheet => sheet.aligned(),
    })
}

pub fn pca(args: Pca, job: Job) -> Result<String> {
    let Pca { path, layer, flavor, scale, max_value, seed, .. } = args;
    let (mut stored, job) = (StoredDataset::open(&path)?, args.resources.apply(job));
    let batches = args.batch.map(|by| Groups::of(stored.series(&["obs", &by])?)).transpose()?;
    let pipeline = Pipeline {
        layer,
        target_sum: (!args.normalized).then_some(args.target_sum),
        variable: VariableOptions {
            flavor,
            top: Some(args.n_top_genes),
            batches,
            ..Default::default()
        },
        pca: PcaOptions { components: args.n_comps, scale, max_value, seed, ..Default::default() },
    };
    let pca = pipeline.run(&mut stored, &job)?;
    let ((components, genes), share) =
        (pca.components.dim(), pca.variance_ratio.iter().sum::<f64>());
    Ok(format!(
        "{}: version {} has {components} components, with {:.1}% of the variance of {genes} genes",
        path.display(),
        stored.version(),
        100.0 * share
    ))
}
