//! The worker as a process among C libraries that print, crash and hang.

#![allow(unsafe_code, reason = "descriptors, signal handlers and _exit are C interfaces")]

use std::ffi::c_int;
use std::fs::File;
use std::io;
use std::os::fd::{AsFd, IntoRawFd};
use std::sync::atomic::{AtomicI32, Ordering};

static CRASH_OUTPUT: AtomicI32 = AtomicI32::new(-1);

/// Takes standard output for results alone. Whatever else prints there, as a Jetson's plugins do, goes to the log.
pub fn claim_stdout() -> io::Result<File> {
    let output = io::stdout().as_fd().try_clone_to_owned()?;
    // SAFETY: both descriptors are open, and standard output stays so.
    if unsafe { libc::dup2(libc::STDERR_FILENO, libc::STDOUT_FILENO) } < 0 {
        return Err(io::Error::last_os_error());
    }
    Ok(output.into())
}

/// Makes every crash or panic end the process with a [`Crashed`](crate::protocol::Message::Crashed) line, and leaves
/// the terminal's signals to the agent.
pub(crate) fn report_crashes_to(output: &File) -> io::Result<()> {
    CRASH_OUTPUT.store(output.try_clone()?.into_raw_fd(), Ordering::Relaxed);
    // SAFETY: the action is zeroed and then filled, and its handler makes only async-signal-safe calls.
    unsafe {
        let mut action: libc::sigaction = std::mem::zeroed();
        action.sa_sigaction = report_crash as extern "C" fn(c_int) as usize;
        action.sa_flags = libc::SA_RESETHAND | libc::SA_ONSTACK;
        for signal in [libc::SIGSEGV, libc::SIGBUS, libc::SIGILL, libc::SIGFPE, libc::SIGABRT, libc::SIGTRAP] {
            libc::sigaction(signal, &action, std::ptr::null_mut());
        }
        for signal in [libc::SIGINT, libc::SIGHUP] {
            libc::signal(signal, libc::SIG_IGN);
        }
    }
    let print = std::panic::take_hook();
    std::panic::set_hook(Box::new(move |panic| {
        print(panic);
        std::process::abort();
    }));
    Ok(())
}

extern "C" fn report_crash(signal: c_int) {
    // The first newline ends any line that the crash tore.
    const OPENING: &[u8] = b"\n{\"crashed\":{\"thread\":\"";
    const CLOSING: &[u8] = b"\"}}\n";
    let mut name = [0_u8; 16];
    // SAFETY: the call writes at most 16 bytes.
    unsafe { libc::prctl(libc::PR_GET_NAME, name.as_mut_ptr()) };
    let name =
        name.iter().take_while(|byte| **byte != 0).filter(|byte| byte.is_ascii_graphic() && !b"\"\\".contains(byte));
    let mut line = [0; OPENING.len() + 16 + CLOSING.len()];
    let length = line.iter_mut().zip(OPENING.iter().chain(name).chain(CLOSING)).map(|(to, from)| *to = *from).count();
    // SAFETY: the bytes are in `line`. The handler has been reset, so the signal now ends the process; the alarm
    // does so if a full pipe blocks the write.
    unsafe {
        libc::alarm(2);
        libc::write(CRASH_OUTPUT.load(Ordering::Relaxed), line.as_ptr().cast(), length);
        libc::raise(signal);
    }
}

/// Gives freed memory back to the system. Each pipeline's threads allocate from heaps of their own, which glibc
/// would otherwise keep at their peak.
pub(crate) fn trim_heap() {
    #[cfg(target_env = "gnu")]
    // SAFETY: it has no precondition.
    unsafe {
        libc::malloc_trim(0);
    }
}

/// Ends the process without the libraries' exit handlers, which may wait for a driver that hangs.
pub(crate) fn exit_now(status: c_int) -> ! {
    // SAFETY: it has no precondition, and the worker keeps nothing that needs saving.
    unsafe { libc::_exit(status) }
}
