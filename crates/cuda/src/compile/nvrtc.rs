//! NVRTC, opened at run time by its versioned names.
//!
//! cudarc's own loader knows one CUDA major version, and gives PTX where start-up time needs a finished cubin.

#![allow(unsafe_code, reason = "NVRTC is a C interface")]

use std::ffi::{CString, c_char, c_int, c_void};
use std::path::{Path, PathBuf};
use std::ptr::{null, null_mut};

use libloading::Library;

use crate::CudaError;
use crate::kernel::Kernel;

type Handle = *mut c_void;
type Names = *const *const c_char;
type Size = unsafe extern "C" fn(Handle, *mut usize) -> c_int;
type Copy = unsafe extern "C" fn(Handle, *mut u8) -> c_int;

pub struct Nvrtc {
    create: unsafe extern "C" fn(*mut Handle, *const c_char, *const c_char, c_int, Names, Names) -> c_int,
    compile: unsafe extern "C" fn(Handle, c_int, Names) -> c_int,
    destroy: unsafe extern "C" fn(*mut Handle) -> c_int,
    log: (Size, Copy),
    cubin: (Size, Copy),
}

impl Nvrtc {
    /// Opens the newest NVRTC whose output a driver of this CUDA version can load.
    pub fn open(driver: u32) -> Result<Self, CudaError> {
        let candidates: Vec<PathBuf> = match std::env::var_os("LINEWATCH_NVRTC") {
            Some(path) => vec![path.into()],
            None => {
                let names = (12..=driver / 1000).rev().map(|major| format!("libnvrtc.so.{major}"));
                names
                    .flat_map(|name| ["", "/usr/local/cuda/lib64"].map(|folder| Path::new(folder).join(&name)))
                    .collect()
            }
        };
        let found = candidates.iter().find_map(|path| Self::load(path).ok());
        found.ok_or_else(|| CudaError::NoCompiler(format!("tried {candidates:?}")))
    }

    fn load(path: &Path) -> Result<Self, libloading::Error> {
        // SAFETY: NVRTC's initialisers are harmless, the signatures are those of nvrtc.h, and it is never unloaded.
        unsafe {
            let library: &Library = Box::leak(Box::new(Library::new(path)?));
            // NVRTC opens its builtins by bare name, which fails in a folder that the loader does not search.
            for entry in path.parent().and_then(|folder| folder.read_dir().ok()).into_iter().flatten().flatten() {
                if entry.file_name().to_string_lossy().starts_with("libnvrtc-builtins.so.") {
                    std::mem::forget(Library::new(entry.path()));
                }
            }
            Ok(Self {
                create: *library.get("nvrtcCreateProgram")?,
                compile: *library.get("nvrtcCompileProgram")?,
                destroy: *library.get("nvrtcDestroyProgram")?,
                log: (*library.get("nvrtcGetProgramLogSize")?, *library.get("nvrtcGetProgramLog")?),
                cubin: (*library.get("nvrtcGetCUBINSize")?, *library.get("nvrtcGetCUBIN")?),
            })
        }
    }

    /// Machine code for this compute capability.
    pub fn compile(&self, kernel: &Kernel, architecture: u32) -> Result<Vec<u8>, CudaError> {
        let failure = |log: String| CudaError::Compile { entry: kernel.entry, log };
        let text = |text: String| CString::new(text).map_err(|cause| failure(cause.to_string()));
        let source = text(kernel.source.clone())?;
        let target = text(format!("--gpu-architecture=sm_{architecture}"))?;
        let options = [target.as_ptr(), c"--std=c++17".as_ptr(), c"--disable-warnings".as_ptr()];
        let mut program = null_mut();
        // SAFETY: every string outlives the calls, each buffer has the size that NVRTC asked for, and the program is
        // destroyed once.
        unsafe {
            let status = (self.create)(&raw mut program, source.as_ptr(), c"kernel.cu".as_ptr(), 0, null(), null());
            if status != 0 {
                return Err(failure(format!("NVRTC status {status}")));
            }
            let fetch = |(size, copy): (Size, Copy)| {
                let mut length = 0;
                size(program, &raw mut length);
                let mut bytes = vec![0; length];
                copy(program, bytes.as_mut_ptr());
                bytes
            };
            let outcome = match (self.compile)(program, options.len() as c_int, options.as_ptr()) {
                0 => Ok(fetch(self.cubin)),
                _ => Err(failure(String::from_utf8_lossy(&fetch(self.log)).trim_end_matches(['\0', '\n']).to_owned())),
            };
            (self.destroy)(&raw mut program);
            outcome
        }
    }
}
