//! The calls that we make into MIT's GSSAPI library (RFC 2744), each behind a safe and blocking wrapper.
//!
//! What makes them sound:
//! - The library is never unloaded, and is thread-safe so long as no handle is used by two threads at once. Each
//!   handle has one owner, which lends it to no other thread, and which releases it once.
//! - An input [`Buffer`] borrows its bytes for the call, and the library does not write to it.
//! - Whatever the library allocates goes into a value that releases it on drop, even when the call fails.

#![allow(unsafe_code)]

use std::ffi::{CStr, CString, c_char, c_int, c_void};
use std::marker::PhantomData;
use std::ptr::{null, null_mut};
use std::sync::LazyLock;

use libloading::Library;

const LIBRARY: &str = "libgssapi_krb5.so.2";

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum KerberosError {
    #[error("Kerberos needs MIT's {LIBRARY} (Debian's libgssapi-krb5-2, Red Hat's krb5-libs): {0}")]
    NoLibrary(String),
    /// In the library's words, which hold names and paths but no keys.
    #[error("{0}")]
    Failed(String),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Mechanism {
    /// As RPC uses it.
    Kerberos,
    /// Kerberos inside SPNEGO, as HTTP uses it. An acceptor takes bare Kerberos too, which some clients send.
    Spnego,
}

type Handle = *mut c_void;
type Status = u32;

const COMPLETE: Status = 0;
const CONTINUE: Status = 1;
/// The bits of a status that mean failure. The rest are remarks.
const ERRORS: Status = 0xFFFF_0000;

const MUTUAL: u32 = 2;
const REPLAY: u32 = 4;
const SEQUENCE: u32 = 8;
const CONFIDENTIAL: u32 = 16;
const INTEGRAL: u32 = 32;
const ANONYMOUS: u32 = 64;

const KERBEROS: &[u8] = b"\x2a\x86\x48\x86\xf7\x12\x01\x02\x02";
const SPNEGO: &[u8] = b"\x2b\x06\x01\x05\x05\x02";
const PRINCIPAL_NAME: &[u8] = b"\x2a\x86\x48\x86\xf7\x12\x01\x02\x02\x01";
const SERVICE_NAME: &[u8] = b"\x2a\x86\x48\x86\xf7\x12\x01\x02\x01\x04";

#[repr(C)]
struct Buffer<'a> {
    length: usize,
    bytes: *const u8,
    lifetime: PhantomData<&'a [u8]>,
}

#[repr(C)]
struct Oid {
    length: u32,
    bytes: *const u8,
}

#[repr(C)]
struct List<T> {
    count: usize,
    items: *const T,
}

#[repr(C)]
struct Store {
    count: u32,
    entries: *const [*const c_char; 2],
}

// SAFETY: an `Oid` points at constant bytes.
unsafe impl Sync for Oid {}

/// The library may keep a pointer to the OID of a mechanism, so these never move.
static MECHANISMS: [Oid; 2] = [Oid::of(KERBEROS), Oid::of(SPNEGO)];

macro_rules! functions {
    ($($name:ident($($argument:ty),*);)*) => {
        /// Each takes a place for the minor status first, and returns the major one.
        struct Api {
            $($name: unsafe extern "C" fn(*mut Status, $($argument),*) -> Status,)*
            _library: Library,
        }

        impl Api {
            fn load() -> Result<Api, libloading::Error> {
                // SAFETY: the library's initializers have no preconditions, and the types are those of its headers.
                unsafe {
                    let library = Library::new(LIBRARY)?;
                    Ok(Api { $($name: *library.get(stringify!($name))?,)* _library: library })
                }
            }
        }
    };
}

functions! {
    gss_import_name(*const Buffer, *const Oid, *mut Handle);
    gss_canonicalize_name(Handle, *const Oid, *mut Handle);
    gss_display_name(Handle, *mut Buffer, *mut *const Oid);
    gss_release_name(*mut Handle);
    gss_acquire_cred_from(Handle, u32, *const List<Oid>, c_int, *const Store, *mut Handle, *mut Handle, *mut u32);
    gss_inquire_cred(Handle, *mut Handle, *mut u32, *mut c_int, *mut Handle);
    gss_set_neg_mechs(Handle, *const List<Oid>);
    gss_release_cred(*mut Handle);
    gss_init_sec_context(
        Handle, *mut Handle, Handle, *const Oid, u32, u32, Handle, *const Buffer, *mut *const Oid, *mut Buffer,
        *mut u32, *mut u32
    );
    gss_accept_sec_context(
        *mut Handle, Handle, *const Buffer, Handle, *mut Handle, *mut *const Oid, *mut Buffer, *mut u32, *mut u32,
        *mut Handle
    );
    gss_delete_sec_context(*mut Handle, *mut Buffer);
    gss_wrap(Handle, c_int, u32, *const Buffer, *mut c_int, *mut Buffer);
    gss_unwrap(Handle, *const Buffer, *mut Buffer, *mut c_int, *mut u32);
    gss_display_status(Status, c_int, *const Oid, *mut u32, *mut Buffer);
    gss_release_buffer(*mut Buffer);
}

fn api() -> Result<&'static Api, KerberosError> {
    static API: LazyLock<Result<Api, String>> =
        LazyLock::new(|| Api::load().map_err(|error| std::error::Error::source(&error).unwrap_or(&error).to_string()));
    API.as_ref().map_err(|why| KerberosError::NoLibrary(why.clone()))
}

impl Api {
    /// Makes a call, and gives its status unless it failed.
    fn check(&'static self, call: impl FnOnce(*mut Status) -> Status) -> Result<Status, KerberosError> {
        const GENERAL: c_int = 1;
        const OF_MECHANISM: c_int = 2;
        let mut minor = 0;
        let major = call(&mut minor);
        if major & ERRORS == 0 {
            return Ok(major);
        }
        let words = |status, kind| {
            let mut text = Output::new(self);
            // SAFETY: see the module's comment. Only the status's first message is asked for.
            unsafe { (self.gss_display_status)(&mut 0, status, kind, null(), &mut 0, &mut text.buffer) };
            String::from_utf8_lossy(text.bytes()).trim_end_matches('\0').to_owned()
        };
        // The mechanism's words say more, where it has any.
        let detail = Some(words(minor, OF_MECHANISM)).filter(|text| minor != 0 && !matches!(&**text, "" | "Success"));
        Err(KerberosError::Failed(detail.unwrap_or_else(|| words(major, GENERAL))))
    }
}

impl<'a> Buffer<'a> {
    fn of(bytes: &'a [u8]) -> Buffer<'a> {
        Buffer { length: bytes.len(), bytes: bytes.as_ptr(), lifetime: PhantomData }
    }
}

impl Oid {
    const fn of(bytes: &'static [u8]) -> Oid {
        Oid { length: bytes.len() as u32, bytes: bytes.as_ptr() }
    }
}

impl Mechanism {
    fn oid(self) -> &'static Oid {
        &MECHANISMS[self as usize]
    }

    /// It and, for SPNEGO, Kerberos.
    fn with_inner(self) -> List<Oid> {
        List { count: self as usize + 1, items: MECHANISMS.as_ptr() }
    }
}

/// Bytes that the library has allocated.
struct Output {
    api: &'static Api,
    buffer: Buffer<'static>,
}

impl Output {
    fn new(api: &'static Api) -> Output {
        Output { api, buffer: Buffer { length: 0, bytes: null(), lifetime: PhantomData } }
    }

    fn bytes(&self) -> &[u8] {
        match self.buffer.bytes.is_null() {
            true => &[],
            // SAFETY: the library has filled in both fields, and the bytes stay until the drop.
            false => unsafe { std::slice::from_raw_parts(self.buffer.bytes, self.buffer.length) },
        }
    }
}

impl Drop for Output {
    fn drop(&mut self) {
        // SAFETY: the buffer is empty or the library's.
        unsafe { (self.api.gss_release_buffer)(&mut 0, &mut self.buffer) };
    }
}

macro_rules! handles {
    ($($name:ident: $release:ident($($rest:expr),*);)*) => {$(
        pub(crate) struct $name {
            api: &'static Api,
            handle: Handle,
        }

        // SAFETY: the library ties no handle to a thread.
        unsafe impl Send for $name {}

        impl $name {
            pub(crate) fn empty() -> Result<$name, KerberosError> {
                Ok($name { api: api()?, handle: null_mut() })
            }
        }

        impl Drop for $name {
            fn drop(&mut self) {
                if !self.handle.is_null() {
                    // SAFETY: the handle is live, and ours alone.
                    unsafe { (self.api.$release)(&mut 0, &mut self.handle, $($rest),*) };
                }
            }
        }
    )*};
}

handles! {
    Name: gss_release_name();
    Credential: gss_release_cred();
    Context: gss_delete_sec_context(null_mut());
}

// SAFETY: every method that uses a context's handle takes it mutably.
unsafe impl Sync for Context {}

impl Name {
    /// `name/host@REALM`, where the host and the realm may be left out.
    pub(crate) fn principal(text: &str) -> Result<Name, KerberosError> {
        Name::import(text, PRINCIPAL_NAME)
    }

    /// `service@host`. Without a host it stands, for an acceptor, for every host.
    pub(crate) fn service(text: &str) -> Result<Name, KerberosError> {
        Name::import(text, SERVICE_NAME)
    }

    /// With the realm filled in.
    pub(crate) fn canonical(&self) -> Result<Name, KerberosError> {
        let (api, mut name) = (self.api, Name::empty()?);
        // SAFETY: see the module's comment.
        api.check(|minor| unsafe {
            (api.gss_canonicalize_name)(minor, self.handle, Mechanism::Kerberos.oid(), &mut name.handle)
        })?;
        Ok(name)
    }

    /// A name that is not UTF-8 is refused, since a lossy reading could make two names one.
    pub(crate) fn text(&self) -> Result<String, KerberosError> {
        let (api, mut text) = (self.api, Output::new(self.api));
        // SAFETY: see the module's comment. The library refuses an empty handle.
        api.check(|minor| unsafe { (api.gss_display_name)(minor, self.handle, &mut text.buffer, null_mut()) })?;
        String::from_utf8(text.bytes().to_vec()).map_err(|_| failed("the principal's name is not UTF-8"))
    }

    fn import(text: &str, kind: &'static [u8]) -> Result<Name, KerberosError> {
        let (api, mut name, text) = (api()?, Name::empty()?, c_string(text.as_bytes())?);
        // SAFETY: see the module's comment. The library copies the OID of a kind of name.
        api.check(|minor| unsafe {
            (api.gss_import_name)(minor, &Buffer::of(text.as_bytes()), &Oid::of(kind), &mut name.handle)
        })?;
        Ok(name)
    }
}

#[derive(Clone, Copy, Debug)]
pub(crate) enum Usage {
    Initiate = 1,
    Accept = 2,
}

impl Credential {
    /// `name` may be empty. `store` says where keys and tickets are, in place of the environment.
    pub(crate) fn acquire(
        name: &Name,
        usage: Usage,
        mechanism: Mechanism,
        store: &[(&CStr, CString)],
    ) -> Result<Credential, KerberosError> {
        let (api, mut credential) = (name.api, Credential::empty()?);
        let entries: Vec<_> = store.iter().map(|(key, value)| [key.as_ptr(), value.as_ptr()]).collect();
        let store = Store { count: entries.len() as u32, entries: entries.as_ptr() };
        let store: *const Store = if entries.is_empty() { null() } else { &store };
        let (mechanisms, into) = (mechanism.with_inner(), &raw mut credential.handle);
        // SAFETY: see the module's comment. Asking for the lifetime makes the library find the tickets now.
        api.check(|minor| unsafe {
            let usage = usage as c_int;
            (api.gss_acquire_cred_from)(
                minor,
                name.handle,
                u32::MAX,
                &mechanisms,
                usage,
                store,
                into,
                null_mut(),
                &mut 0,
            )
        })?;
        if mechanism == Mechanism::Spnego {
            // The system may have other mechanisms, such as NTLM, whose names mean something else.
            let kerberos = Mechanism::Kerberos.with_inner();
            // SAFETY: see the module's comment.
            api.check(|minor| unsafe { (api.gss_set_neg_mechs)(minor, credential.handle, &kerberos) })?;
        }
        Ok(credential)
    }

    pub(crate) fn name(&self) -> Result<Name, KerberosError> {
        let (api, mut name) = (self.api, Name::empty()?);
        // SAFETY: see the module's comment.
        api.check(|minor| unsafe {
            (api.gss_inquire_cred)(minor, self.handle, &mut name.handle, null_mut(), null_mut(), null_mut())
        })?;
        Ok(name)
    }
}

impl Context {
    /// Gives a token for the acceptor, and whether the acceptor has now proved itself.
    pub(crate) fn initiate(
        &mut self,
        credential: &Credential,
        target: &Name,
        mechanism: Mechanism,
        token: &[u8],
    ) -> Result<(Vec<u8>, bool), KerberosError> {
        let (api, mut output, mut granted) = (self.api, Output::new(self.api), 0);
        // SAFETY: see the module's comment.
        let status = api.check(|minor| unsafe {
            (api.gss_init_sec_context)(
                minor,
                credential.handle,
                &mut self.handle,
                target.handle,
                mechanism.oid(),
                MUTUAL | REPLAY | SEQUENCE | CONFIDENTIAL | INTEGRAL,
                0,
                null_mut(),
                &Buffer::of(token),
                null_mut(),
                &mut output.buffer,
                &mut granted,
                null_mut(),
            )
        })?;
        let is_done = status & CONTINUE == 0;
        if is_done && granted & MUTUAL == 0 {
            return Err(failed("the server did not prove who it is"));
        }
        Ok((output.bytes().to_vec(), is_done))
    }

    /// Gives a token for the initiator, and its name once it has proved itself.
    pub(crate) fn accept(
        &mut self,
        credential: &Credential,
        token: &[u8],
    ) -> Result<(Vec<u8>, Option<Name>), KerberosError> {
        let (api, mut output, mut peer, mut granted) = (self.api, Output::new(self.api), Name::empty()?, 0);
        // SAFETY: see the module's comment.
        let status = api.check(|minor| unsafe {
            (api.gss_accept_sec_context)(
                minor,
                &mut self.handle,
                credential.handle,
                &Buffer::of(token),
                null_mut(),
                &mut peer.handle,
                null_mut(),
                &mut output.buffer,
                &mut granted,
                null_mut(),
                null_mut(),
            )
        })?;
        match status {
            COMPLETE if granted & ANONYMOUS != 0 => Err(failed("an anonymous ticket names nobody")),
            COMPLETE => Ok((output.bytes().to_vec(), Some(peer))),
            CONTINUE => Ok((output.bytes().to_vec(), None)),
            _ => Err(failed("the token is a replay")),
        }
    }

    pub(crate) fn wrap(&mut self, message: &[u8], encrypt: bool) -> Result<Vec<u8>, KerberosError> {
        let (api, mut output, mut encrypted) = (self.api, Output::new(self.api), 0);
        // SAFETY: see the module's comment.
        api.check(|minor| unsafe {
            let message = Buffer::of(message);
            (api.gss_wrap)(minor, self.handle, encrypt.into(), 0, &message, &mut encrypted, &mut output.buffer)
        })?;
        match encrypt && encrypted == 0 {
            true => Err(failed("the session cannot encrypt")),
            false => Ok(output.bytes().to_vec()),
        }
    }

    pub(crate) fn unwrap(&mut self, token: &[u8], must_be_encrypted: bool) -> Result<Vec<u8>, KerberosError> {
        let (api, mut output, mut encrypted) = (self.api, Output::new(self.api), 0);
        // SAFETY: see the module's comment.
        let status = api.check(|minor| unsafe {
            (api.gss_unwrap)(minor, self.handle, &Buffer::of(token), &mut output.buffer, &mut encrypted, null_mut())
        })?;
        match status {
            COMPLETE if must_be_encrypted && encrypted == 0 => Err(failed("a message was not encrypted")),
            COMPLETE => Ok(output.bytes().to_vec()),
            _ => Err(failed("a message is repeated or out of order")),
        }
    }
}

pub(crate) fn c_string(bytes: &[u8]) -> Result<CString, KerberosError> {
    CString::new(bytes).map_err(|_| failed("a name or a path has a NUL in it"))
}

pub(crate) fn failed(why: impl Into<String>) -> KerberosError {
    KerberosError::Failed(why.into())
}
