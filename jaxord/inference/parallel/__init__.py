"""Are the slopes the same at every cutpoint?"""
