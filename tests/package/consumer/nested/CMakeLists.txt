# Not in the folder that brought ferry in.
ferry_add_simulated_executable(app_sim ../${APP})
