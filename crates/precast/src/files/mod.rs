//! Reading and writing the files that a user names.

pub(crate) mod exported_files;
pub(crate) mod output_file;
pub(crate) mod temporary_folder;
pub(crate) mod text_file;
