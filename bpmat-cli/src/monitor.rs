//! The progress bar, and stopping cleanly on a signal.

use std::ops::ControlFlow;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};

use bpmat::{Job, Progress};
use indicatif::{ProgressBar, ProgressStyle};
use signal_hook::consts::{SIGINT, SIGTERM};
use signal_hook::{flag, low_level};

pub struct Monitor {
    bar: ProgressBar,
    /// The signal that came, or 0.
    signal: Arc<AtomicUsize>,
}

impl Monitor {
    pub fn start(quiet: bool) -> Self {
        let (signal, stopping) = (Arc::default(), Arc::<AtomicBool>::default());
        for number in [SIGINT, SIGTERM] {
            // The first signal lets a write tidy up after itself. A second one kills.
            _ = flag::register_conditional_default(number, stopping.clone());
            _ = flag::register(number, stopping.clone());
            _ = flag::register_usize(number, Arc::clone(&signal), number as usize);
        }
        // indicatif draws nothing unless standard error is a terminal.
        let bar = if quiet { ProgressBar::hidden() } else { ProgressBar::no_length() };
        if let Ok(style) =
            ProgressStyle::with_template("{msg} {wide_bar} {percent:>3}%, {eta} left")
        {
            bar.set_style(style);
        }
        Self { bar, signal }
    }

    pub fn watch(&self, job: Job) -> Job {
        let (bar, signal) = (self.bar.clone(), self.signal.clone());
        job.with_monitor(move |Progress { stage, done, total }| {
            if bar.message() != stage || done < bar.position() {
                bar.reset();
                bar.set_message(stage);
            }
            bar.set_length(total);
            bar.set_position(done);
            if signal.load(Relaxed) == 0 {
                ControlFlow::Continue(())
            } else {
                ControlFlow::Break(())
            }
        })
    }

    /// Clears the bar and, if a signal came, dies of it, so that a shell's loop stops too.
    pub fn finish(self) {
        self.bar.finish_and_clear();
        if let signal @ 1.. = self.signal.load(Relaxed) {
            _ = low_level::emulate_default_handler(signal as i32);
        }
    }
}
