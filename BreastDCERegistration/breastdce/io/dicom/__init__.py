"""Finding the dynamic exam in a DICOM study.

One rule serves every scanner: files give `frames`; frames of one series, kind and plane form a stack, whose repeats
at each position are its `volumes`; stacks of one protocol join into `sets`; `choice` picks a set, and `clocks` orders
and times it. What differs between makers is the table in `vendors`.
"""
