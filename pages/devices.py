"""What is connected, does this model fit it, and does it hold the frame budget?"""
