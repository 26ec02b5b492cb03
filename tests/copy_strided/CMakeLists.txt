ferry_add_test(strided random_layouts.cu)
