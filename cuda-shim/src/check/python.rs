//! Reads the calling thread's Python stack, if the process has CPython 3.10 to 3.14.
//!
//! Frameworks release the GIL around their calls, and taking it here could deadlock with their own locks. But a thread's frames do
//! not change while it is in C, so they are read directly, as sampling profilers do.

use std::collections::VecDeque;
use std::ffi::{CStr, c_char, c_int, c_void};
use std::sync::{Arc, LazyLock};

use parking_lot::Mutex;
use simcore::check::Frame;

const MOST_FRAMES: usize = 48;
const MOST_RECENT: usize = 64;

static RECENT: Mutex<VecDeque<Stack>> = Mutex::new(VecDeque::new());

/// The offsets of fields in one release's structures, on 64-bit hosts.
#[derive(Clone, Copy)]
struct Offsets {
    /// The pointers that lead from the thread's state to its innermost frame.
    innermost: &'static [usize],
    /// These two are in a frame.
    code: usize,
    caller: usize,
    /// In a code object. Its function's name comes next.
    file: usize,
    /// The characters of a string that is ASCII, and of any other.
    characters: [usize; 2],
}

enum LineFinder {
    Function(unsafe extern "C" fn(*const u8) -> c_int),
    /// Python 3.11 has only a function of the code and of the offset in its bytecode.
    ByOffset(unsafe extern "C" fn(*const u8, c_int) -> c_int),
}

struct Interpreter {
    offsets: Offsets,
    this_thread: unsafe extern "C" fn() -> *const u8,
    line: LineFinder,
    code_type: usize,
}

/// # Safety
/// `T` must be the type of the symbol's address.
unsafe fn symbol<T>(name: &CStr) -> Option<T> {
    // SAFETY: the name is a C string, and the caller vouches for the type.
    unsafe {
        let address: *mut c_void = libc::dlsym(libc::RTLD_DEFAULT, name.as_ptr());
        (!address.is_null()).then(|| std::mem::transmute_copy(&address))
    }
}

// SAFETY: the types are those of CPython's headers.
static INTERPRETER: LazyLock<Option<Interpreter>> = LazyLock::new(|| unsafe {
    let version = CStr::from_ptr(symbol::<unsafe extern "C" fn() -> *const c_char>(c"Py_GetVersion")?())
        .to_str()
        .ok()?;
    let newest = Offsets { innermost: &[72], code: 0, caller: 8, file: 112, characters: [40, 56] };
    let by_frame = |name| symbol(name).map(LineFinder::Function);
    let (offsets, line) = match version.strip_prefix("3.")?.split('.').next()? {
        "10" => (
            Offsets { innermost: &[24], code: 32, caller: 24, file: 104, characters: [48, 72] },
            by_frame(c"PyFrame_GetLineNumber")?,
        ),
        "11" => (
            Offsets { innermost: &[56, 8], code: 32, caller: 48, characters: [48, 72], ..newest },
            LineFinder::ByOffset(symbol(c"PyCode_Addr2Line")?),
        ),
        "12" => {
            (Offsets { innermost: &[56, 0], ..newest }, by_frame(c"PyUnstable_InterpreterFrame_GetLine")?)
        }
        "13" | "14" => (newest, by_frame(c"PyUnstable_InterpreterFrame_GetLine")?),
        _ => return None,
    };
    // A build with no GIL, or for tracing references, has other objects.
    let is_usual = [c"_Py_MergeZeroLocalRefcount", c"_Py_ForgetReference"]
        .iter()
        .all(|name| symbol::<usize>(name).is_none());
    let (this_thread, code_type) = (symbol(c"PyGILState_GetThisThreadState")?, symbol(c"PyCode_Type")?);
    is_usual.then_some(Interpreter { offsets, this_thread, line, code_type })
});

/// # Safety
/// The object must have a pointer at that offset.
unsafe fn field(object: *const u8, offset: usize) -> *const u8 {
    // SAFETY: the caller's promise.
    unsafe { object.add(offset).cast::<*const u8>().read() }
}

impl Interpreter {
    /// # Safety
    /// It must be a live `str`.
    unsafe fn text(&self, string: *const u8) -> String {
        // SAFETY: a string has its length and its state there, and a compact one is followed by its characters.
        unsafe {
            let (length, state) = (field(string, 16).addr(), string.add(32).read());
            let (width, is_compact, is_ascii) =
                (usize::from(state >> 2 & 7), state & 32 != 0, state & 64 != 0);
            let bytes = string.add(self.offsets.characters[usize::from(!is_ascii)]);
            let bytes = std::slice::from_raw_parts(bytes, if is_compact { length * width } else { 0 });
            let code_point =
                |bytes: &[u8]| bytes.iter().rev().fold(0, |point, &byte| point << 8 | u32::from(byte));
            bytes.chunks(width.max(1)).map(|bytes| char::from_u32(code_point(bytes)).unwrap_or('?')).collect()
        }
    }

    /// # Safety
    /// It must be a frame of this thread.
    unsafe fn frame(&self, frame: *const u8) -> Option<Frame> {
        // SAFETY: a frame holds its code, which holds its names. Python 3.14 tags that pointer.
        unsafe {
            let code = field(frame, self.offsets.code).map_addr(|address| address & !3);
            if code.is_null() || field(code, 8).addr() != self.code_type {
                return None;
            }
            let line = match self.line {
                LineFinder::Function(find) => find(frame),
                LineFinder::ByOffset(find) => {
                    find(code, field(frame, 56).addr().wrapping_sub(code.addr() + 184) as c_int)
                }
            };
            let [file, function] = [0, 8].map(|next| self.text(field(code, self.offsets.file + next)));
            // Python 3.12 has such a frame wherever C calls Python.
            (file != "<shim>").then(|| Frame {
                function: Some(function),
                file: Some(file),
                line: line.try_into().ok(),
                text: None,
            })
        }
    }
}

/// Frames from the innermost outwards.
#[derive(Clone)]
pub struct Stack(Arc<[Frame]>);

impl Stack {
    pub fn capture() -> Option<Self> {
        let interpreter = INTERPRETER.as_ref()?;
        let follow = |object: *const u8, offset: usize| {
            // SAFETY: the offsets are those of this release, and the thread's state and frames outlast this call.
            Some(unsafe { field(object, offset) }).filter(|next| !next.is_null())
        };
        // SAFETY: the function needs no GIL, and gives null for a thread that has never run Python.
        let thread = Some(unsafe { (interpreter.this_thread)() }).filter(|thread| !thread.is_null())?;
        let innermost =
            interpreter.offsets.innermost.iter().try_fold(thread, |object, &offset| follow(object, offset));
        let frames = std::iter::successors(innermost, |&frame| follow(frame, interpreter.offsets.caller));
        // SAFETY: they are this thread's frames.
        let frames: Arc<[Frame]> =
            frames.filter_map(|frame| unsafe { interpreter.frame(frame) }).take(MOST_FRAMES).collect();
        if frames.is_empty() {
            return None;
        }
        // A loop makes its calls from a few places, and each queued task keeps its stack.
        let mut recent = RECENT.lock();
        recent.iter().find(|known| known.0 == frames).cloned().or_else(|| {
            recent.truncate(MOST_RECENT - 1);
            recent.push_front(Self(frames));
            recent.front().cloned()
        })
    }

    pub fn frames(&self) -> Vec<Frame> {
        self.0.to_vec()
    }
}
