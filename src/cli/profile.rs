//! `--profile`: writes the profile when the run ends, also if `os.exit` ends it.

use std::cell::Cell;
use std::ffi::OsStr;
use std::fs::File;
use std::io::{self, Write};
use std::os::unix::ffi::OsStrExt;
use std::ptr::NonNull;

use inferno::flamegraph::{self, TextTruncateDirection};

use crate::printable::plain;
use crate::stdlib::system::write_standard;
use crate::vm::{Profile, Vm};

struct Recording {
    vm: NonNull<Vm>,
    file: File,
    path: String,
    title: String,
    /// A forked child must leave the file to its parent.
    process: u32,
}

thread_local! {
    /// A leaked box has no destructor, so `exit` does not take it before its handlers run.
    static RECORDING: Cell<Option<&'static Recording>> = const { Cell::new(None) };
}

/// Says whether it could. The file is made now, before the script can change directory.
///
/// # Safety
/// [`finish`] is called before the state is closed.
pub unsafe fn start(vm: &Vm, path: &[u8], title: &[u8]) -> bool {
    extern "C" fn at_exit() {
        if !finish() {
            // SAFETY: both calls only end the process, with C's buffers written.
            unsafe {
                libc::fflush(std::ptr::null_mut());
                libc::_exit(libc::EXIT_FAILURE);
            }
        }
    }
    let (file, path) = (File::create(OsStr::from_bytes(path)), plain(path).to_string());
    let Ok(file) = file.inspect_err(|error| eprintln!("cannot write {path}: {error}")) else { return false };
    let recording =
        Recording { vm: vm.into(), file, path, title: plain(title).to_string(), process: std::process::id() };
    RECORDING.set(Some(Box::leak(Box::new(recording))));
    // SAFETY: the handler is a plain function of this program.
    unsafe { libc::atexit(at_exit) };
    vm.start_profiler();
    true
}

/// Writes the profile if one is being recorded, and says whether all went well.
pub fn finish() -> bool {
    let Some(recording) = RECORDING.take().filter(|recording| recording.process == std::process::id()) else {
        return true;
    };
    // SAFETY: the contract of `start`.
    let profile = unsafe { recording.vm.as_ref() }.stop_profiler();
    recording
        .write(&profile)
        .inspect_err(|error| eprintln!("cannot write {}: {error}", recording.path))
        .is_ok()
}

impl Recording {
    fn write(&self, profile: &Profile) -> io::Result<()> {
        let texts = profile.summary().and_then(|summary| Ok((summary, profile.folded()?)));
        let (summary, folded) = texts.or(Err(io::ErrorKind::OutOfMemory))?;
        write_standard(1, &[]);
        write_standard(2, &[b"profile: ", &summary]);
        if !self.path.ends_with(".svg") {
            return (&self.file).write_all(&folded);
        }
        let mut options = flamegraph::Options::default();
        options.title = self.title.clone();
        options.count_name = "µs".into();
        options.deterministic = true;
        options.text_truncate_direction = TextTruncateDirection::Right;
        let (stacks, mut svg) =
            (if folded.is_empty() { &b"(too short to sample) 1"[..] } else { &folded }, Vec::new());
        flamegraph::from_reader(&mut options, stacks, &mut svg)?;
        (&self.file).write_all(&svg)
    }
}
