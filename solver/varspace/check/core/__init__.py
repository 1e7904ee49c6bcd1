"""What every check uses. Each file rests only on those above it in this list.

errors, sentence                   the ways to end
precision, intervals, exact        arithmetic that loses nothing to rounding (chapter 2)
outputs                            rows of one number or of several (chapter 16)
activations, weights, problem      the data and the class of networks (chapter 1)
entries, witness, witness_file     strict access to JSON and to a witness's arrays
duality                            the dual (chapter 3)
network, repair                    the network (chapter 4)
losses                             both ends, for each loss (chapters 3 and 4)
reading, fit_file                  from the saved file to all of these
"""
