"""The process that computes for Slicer.

`server` calls the tasks, which are the public functions of `localizing`, `segmenting`, `training`, `studies`,
`example` and `install`. Each gets a `progress` callback, and raises `InputError` for what the user can put right.
"""
