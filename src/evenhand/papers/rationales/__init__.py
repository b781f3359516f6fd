"""He, Wang, McAuley and Majumder, "Controlling Bias Exposure for Fair Interpretable
Predictions".
"""
