ferry_add_test(copy_batch batch_test.cu blocks_test.cu batch_order_test.cu batch_faults_test.cu batch_mappings_test.cu)
