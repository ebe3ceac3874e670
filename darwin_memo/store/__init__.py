"""The store on disk: record files, lock, config and the disposable cache."""
