//! Threads that stand in for ranks. Those that fall out of step panic, and do not hang.

use std::sync::mpsc::{Receiver, Sender, channel};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use splitsolve::engine::{Fault, Reduce};

/// The name of the call, and its bytes.
type Message = (&'static str, Vec<u8>);

struct Rank {
    rank: usize,
    to: Vec<Sender<Message>>,
    from: Mutex<Vec<Receiver<Message>>>,
}

impl Rank {
    fn exchange(&self, call: &'static str, bytes: &[u8]) -> Vec<Vec<u8>> {
        self.to.iter().for_each(|to| to.send((call, bytes.to_vec())).expect("a rank has left"));
        let receive = |from: &Receiver<Message>| {
            let message = from.recv_timeout(Duration::from_secs(60)).expect("a rank has left");
            assert_eq!(message.0, call, "the ranks are out of step");
            message.1
        };
        self.from.lock().unwrap().iter().map(receive).collect()
    }

    fn combine(&self, call: &'static str, values: &mut [f64], join: fn(f64, f64) -> f64) {
        let bytes: Vec<u8> = values.iter().flat_map(|value| value.to_le_bytes()).collect();
        for (rank, message) in self.exchange(call, &bytes).into_iter().enumerate() {
            assert_eq!(message.len(), bytes.len(), "the ranks are out of step");
            for (value, &other) in values.iter_mut().zip(message.as_chunks().0) {
                let other = f64::from_le_bytes(other);
                *value = if rank == 0 { other } else { join(*value, other) };
            }
        }
    }
}

impl Reduce for Rank {
    fn size(&self) -> usize {
        self.to.len()
    }

    fn rank(&self) -> usize {
        self.rank
    }

    fn sum(&self, values: &mut [f64]) -> Result<(), Fault> {
        self.combine("sum", values, |a, b| a + b);
        Ok(())
    }

    fn max(&self, values: &mut [f64]) -> Result<(), Fault> {
        self.combine("max", values, f64::max);
        Ok(())
    }

    fn gather(&self, message: &[u8]) -> Result<Vec<Vec<u8>>, Fault> {
        Ok(self.exchange("gather", message))
    }
}

/// What `work` returns on each of `size` ranks.
pub fn on_ranks<T: Send>(size: usize, work: impl Fn(Arc<dyn Reduce>) -> T + Sync) -> Vec<T> {
    let new = |rank| Rank { rank, to: Vec::new(), from: Mutex::default() };
    let mut ranks: Vec<Rank> = (0..size).map(new).collect();
    for (from, to) in (0..size * size).map(|pair| (pair / size, pair % size)) {
        let (sender, receiver) = channel();
        ranks[from].to.push(sender);
        ranks[to].from.get_mut().unwrap().push(receiver);
    }
    std::thread::scope(|scope| {
        let work = &work;
        let start = |rank| scope.spawn(move || work(Arc::new(rank)));
        let threads: Vec<_> = ranks.into_iter().map(start).collect();
        threads.into_iter().map(|thread| thread.join().unwrap()).collect()
    })
}
