"""The process that computes for Slicer.

`server` calls the tasks, which are the public functions of `localizing`, `segmenting`, `training`, `studies`,
`install` and `warm_up`. Each gets a `progress` callback, and raises `InputError` for what the user can put right.
"""
