"""The torch calls that a model makes.

calls        what a recording consists of
recorder     notes the calls of one real pass
audit        a recording that also looks for signs that other images would lead to other calls
operators    the audit's view below Python: sizes that depend on values, writes, scripted parts
fallible     which operators fail for some values
threads      the audit's view of other threads
by_tensor    a mapping with tensors as keys
replay       makes recorded calls again, on any batch
"""
