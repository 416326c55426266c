package workload

// Both lists put the commonest words first.

const english = `request service status user data error time node event host value index order update
cache queue job result count path file config token session client server table policy account
the to of in for is not with from on at by was no after and has been while than over
latency timeout retry failed ready pending running complete started stopped denied allowed expired
cluster replica shard volume network gateway proxy route region zone bucket object stream topic
payment invoice refund customer checkout cart catalog inventory shipment delivery warehouse price
login logout password certificate secret role group member tenant audit alert incident severity
memory disk thread socket buffer packet header body cursor offset batch window limit quota budget
build deploy release rollback branch merge commit review test coverage module package import export
parse encode decode render validate resolve connect accept reject schedule cancel resume migrate
primary backup standby internal external public private default custom legacy current previous next
search filter match score rank report summary detail history trend forecast baseline threshold
create delete insert remove attach detach enable disable rotate renew revoke grant restore archive
worker leader follower consumer producer handler adapter driver plugin runtime kernel container image
address domain record lookup answer message subject thread channel notice digest template language
slow stale empty full invalid missing duplicate unknown unexpected healthy degraded critical minor
daily weekly monthly hourly morning evening today yesterday second minute period interval deadline
balance credit debit ledger statement receipt discount coupon contract renewal trial upgrade plan
column schema query transaction lock vacuum snapshot partition sequence trigger view constraint
firewall scanner malware phishing signature anomaly indicator endpoint device sensor agent profile
throughput capacity pressure eviction restart crash panic overflow leak drift skew jitter backlog
north south east west alpha beta canary blue green edge core mobile desktop browser portal console
please thanks again still already never always because before during without between should could
damaged delayed returned replaced tracking carrier parcel label customs pickup voucher warranty
exceeded reached dropped skipped received closed opened changed moved copied verified approved`

const otherLanguages = `für über Rückgabe Größe bestätigt Lieferung verspätet Störung gelöscht Zugriff
échec requête déjà données réseau clé créé numéro délai remboursé télécharger problème
año conexión envío número contraseña dirección solución não configuração usuário serviço
注文 配送 確認 エラー 接続 できません 請求書 お問い合わせ ありがとうございます 再起動 設定 サーバー
订单 退款 错误 连接 超时 用户 发票 已完成 请稍后重试 数据库 权限 地址
ошибка запрос сервер заказ доставка пользователь время доступ не найден оплата возврат
주문 결제 오류 배송 확인 계정 요청 완료 σφάλμα αίτημα χρήστης πληρωμή
طلب خطأ حساب فاتورة تم الدفع שגיאה הזמנה חשבון त्रुटि आदेश भुगतान खाता
błąd zamówienie żądanie płatność başarısız sipariş bağlantı lỗi đơn hàng thanh toán ✅ 🔥 📦 🙏`
