//! A client that writes rising numbers, one after another, and remembers which were acknowledged.

use std::{
    collections::BTreeSet,
    fmt,
    sync::mpsc::{self, RecvTimeoutError, Sender},
    thread::{self, JoinHandle},
    time::{Duration, Instant},
};

const PAUSE: Duration = Duration::from_millis(50);

pub struct Writer {
    stop: Sender<()>,
    thread: JoinHandle<Vec<(u64, Option<Instant>)>>,
}

pub struct Outcome {
    pub acknowledged: usize,
    pub failed: usize,
    /// Acknowledged, and not there afterwards.
    pub lost: usize,
    longest_gap: Duration,
    took: Duration,
}

impl Writer {
    /// Returns once the first write is acknowledged.
    pub fn start(mut write: impl FnMut(u64) -> bool + Send + 'static) -> Self {
        testbed::eventually("a write is acknowledged", || write(0));
        let (stop, stopped) = mpsc::channel();
        let thread = thread::spawn(move || {
            let mut writes = vec![(0, Some(Instant::now()))];
            while stopped.recv_timeout(PAUSE) == Err(RecvTimeoutError::Timeout) {
                let number = writes.len() as u64;
                writes.push((number, write(number).then(Instant::now)));
            }
            writes
        });
        Self { stop, thread }
    }

    pub fn finish(self, stored: impl FnOnce() -> BTreeSet<u64>) -> Outcome {
        drop(self.stop);
        let (writes, end) = (self.thread.join().unwrap(), Instant::now());
        let times: Vec<_> = writes.iter().filter_map(|(_, time)| *time).chain([end]).collect();
        let stored = stored();
        Outcome {
            took: end - times[0],
            acknowledged: times.len() - 1,
            failed: writes.iter().filter(|(_, time)| time.is_none()).count(),
            lost: writes.iter().filter(|(number, time)| time.is_some() && !stored.contains(number)).count(),
            longest_gap: times.windows(2).map(|pair| pair[1] - pair[0]).max().unwrap(),
        }
    }
}

impl fmt::Display for Outcome {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        let Self { acknowledged, failed, lost, longest_gap, took } = self;
        write!(
            formatter,
            "{acknowledged} writes acknowledged, {failed} failed, {lost} lost; longest gap {longest_gap:.2?}, in all {took:.0?}"
        )
    }
}
