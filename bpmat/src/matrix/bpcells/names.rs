//! A text file of names: empty, or one line for each row or column.

use std::io::BufRead;

use crate::storage::{Folder, Sink};
use crate::{Axis, Error, Job, Names, Result};

fn file_name(axis: Axis) -> &'static str {
    ["row_names", "col_names"][axis as usize]
}

pub(super) fn open(folder: &Folder, axis: Axis, len: usize) -> Result<Option<Names>> {
    let file = folder.get(file_name(axis))?.clone();
    Ok((file.len() > 0).then(|| {
        Names::new(len, move |visit| {
            let (mut stream, mut line, mut count) = (file.stream(), String::new(), 0);
            let unreadable = |count, error| file.damaged(format!("line {}: {error}", count + 1));
            while stream.read_line(&mut line).map_err(|error| unreadable(count, error))? > 0 {
                if count < len {
                    visit(line.trim_end_matches(['\n', '\r']))?;
                }
                count += 1;
                line.clear();
            }
            match count == len {
                true => Ok(()),
                false => Err(file.damaged(format!("has {count} names for {len} {axis}s"))),
            }
        })
    }))
}

pub(super) fn write(sink: &dyn Sink, axis: Axis, names: Option<&Names>, job: &Job) -> Result<()> {
    let mut file = sink.create(file_name(axis))?;
    if let Some(names) = names {
        let mut pulse = job.pulse("writing names", names.len() as u64);
        names.for_each(|name| {
            if name.bytes().any(|byte| matches!(byte, b'\n' | b'\r')) {
                return Err(Error::Invalid(format!(
                    "the {axis} name {name:?} has a line break, which BPCells' format can't hold"
                )));
            }
            file.append(name.as_bytes())?;
            file.append(b"\n")?;
            pulse.step()
        })?;
    }
    file.finish()
}
