set(pytest ${PTYFORGE_PYTHON} -B -m pytest -q -rfEs tests/python)
set(environment PTYFORGE=$<TARGET_FILE:ptyforge_cli>)
add_check(python LABEL python COMMAND ${pytest} -m "not (gpu or shared)" ENVIRONMENT ${environment})
add_check(gpu_python LABEL gpu COMMAND ${pytest} -m gpu ENVIRONMENT ${environment})
add_check(shared_python LABEL shared COMMAND ${pytest} -m shared ENVIRONMENT ${environment})
set_tests_properties(python PROPERTIES COST 100) # or it would run alone at the end
