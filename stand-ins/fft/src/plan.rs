//! Plans, and the work that they put in streams.

use std::collections::BTreeMap;
use std::collections::btree_map::Entry;
use std::sync::atomic::AtomicI32;
use std::sync::atomic::Ordering::Relaxed;

use parking_lot::Mutex;

use crate::driver::Driver;
use crate::transform::{Side, Transform};
use crate::{Error, Out, Result};

/// `cufftHandle`.
pub type Handle = i32;

static PLANS: Mutex<BTreeMap<Handle, Plan>> = Mutex::new(BTreeMap::new());

#[derive(Default)]
pub struct Plan {
    transform: Option<Transform>,
    stream: usize,
    /// The jobs that have been queued, by stream, direction and whether they are in place. A graph may run one for as
    /// long as the plan lasts.
    jobs: BTreeMap<(usize, bool, bool), Box<Job>>,
}

struct Job {
    transform: Transform,
    sides: [Side; 2],
    is_inverse: bool,
    /// Pinned memory for the input, and then the output.
    staging: usize,
}

pub fn create(handle: Out<Handle>, transform: Option<Transform>) -> Result {
    static NEXT: AtomicI32 = AtomicI32::new(1);
    let handle = handle.ok_or(Error::InvalidValue)?;
    *handle = NEXT.fetch_add(1, Relaxed);
    PLANS.lock().insert(*handle, Plan { transform, ..Plan::default() });
    Ok(())
}

pub fn with(handle: Handle, action: impl FnOnce(&mut Plan) -> Result) -> Result {
    action(PLANS.lock().get_mut(&handle).ok_or(Error::InvalidPlan)?)
}

pub fn destroy(handle: Handle) -> Result {
    let plan = PLANS.lock().remove(&handle).ok_or(Error::InvalidPlan)?;
    for job in plan.jobs.into_values() {
        // Freeing waits for the streams. If it fails, one may yet run the job.
        // SAFETY: the memory is the job's own, and its plan can queue no more work.
        if Driver::get().and_then(|driver| unsafe { driver.free(job.staging) }).is_err() {
            Box::leak(job);
        }
    }
    Ok(())
}

impl Plan {
    pub fn define(&mut self, transform: Transform) -> Result {
        self.transform.is_none().then(|| self.transform = Some(transform)).ok_or(Error::InvalidPlan)
    }

    pub fn transform(&self) -> Result<Transform> {
        self.transform.ok_or(Error::InvalidPlan)
    }

    pub fn set_stream(&mut self, stream: usize) -> Result {
        self.stream = stream;
        Ok(())
    }

    /// # Safety
    /// An address in host memory must be valid for its side of the transform, and the plan must last, whenever the
    /// work runs.
    pub unsafe fn execute(&mut self, [from, to]: [u64; 2], is_inverse: bool) -> Result {
        let (driver, transform, stream) = (Driver::get()?, self.transform()?, self.stream);
        driver.enter_context_of(from)?;
        let job = match self.jobs.entry((stream, is_inverse, from == to)) {
            Entry::Occupied(entry) => entry.into_mut(),
            Entry::Vacant(entry) => {
                let sides = transform.sides(from == to);
                let staging = driver.allocate(sides[0].bytes() + sides[1].bytes())?;
                entry.insert(Box::new(Job { transform, sides, is_inverse, staging }))
            }
        };
        let [input, output] = &job.sides;
        let (staged_input, staged_output) = (job.staging as u64, (job.staging + input.bytes()) as u64);
        // SAFETY: the caller promises its addresses, and the job and its memory last as long as the plan.
        unsafe {
            driver.copy(staged_input, from, input.bytes(), stream)?;
            if output.has_gaps() {
                driver.copy(staged_output, to, output.bytes(), stream)?;
            }
            driver.call(stream, run, &raw const **job as usize)?;
            driver.copy(to, staged_output, output.bytes(), stream)
        }
    }
}

/// # Safety
/// `job` must be the address of a live [`Job`], whose memory nothing else uses meanwhile.
unsafe extern "C" fn run(job: usize) {
    // SAFETY: the caller promises that the job is live and its memory not in use.
    let (job, staging) = unsafe {
        let job = &*(job as *const Job);
        (job, std::slice::from_raw_parts_mut(job.staging as *mut u8, job.sides.iter().map(Side::bytes).sum()))
    };
    let (input, output) = staging.split_at_mut(job.sides[0].bytes());
    job.transform.compute(&job.sides, input, output, job.is_inverse);
}
